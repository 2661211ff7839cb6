#pragma once

// The files of web/ and plotly.js, as the build embeds them (cmake/Report.cmake). Each ends in a zero byte.
extern "C" {
extern const char hfta_page_html[];
extern const char hfta_page_css[];
extern const char hfta_page_js[];    // All our scripts, as one.
extern const char hfta_plotly_js[];  // Empty if the build did not find it.
}
