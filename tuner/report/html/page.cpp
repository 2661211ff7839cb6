#include "tuner/report/html/page.h"

#include <map>
#include <string_view>

#include "tuner/report/html/assets.h"
#include "tuner/report/html/page_data.h"

namespace hfta::tuner {
namespace {

// In JSON a "<" can only be in a string. Written as an escape, it cannot end the script element or open a comment.
std::string for_script_element(std::string_view json) {
  std::string safe;
  for (const char c : json) c == '<' ? safe += "\\u003c" : safe += c;
  return safe;
}

// Replaces each {{name}}. What it puts in is not searched again.
std::string fill_in(std::string_view form, const std::map<std::string_view, std::string_view>& parts) {
  std::string page;
  for (size_t open = form.find("{{"); open != std::string_view::npos; open = form.find("{{")) {
    const size_t close = form.find("}}", open);
    page.append(form.substr(0, open)).append(parts.at(form.substr(open + 2, close - open - 2)));
    form.remove_prefix(close + 2);
  }
  return page.append(form);
}

}  // namespace

bool report_has_charts() { return hfta_plotly_js[0] != 0; }

std::string html_report(const Leaderboard& leaderboard, std::span<const storage::Array> arrays) {
  const std::string data = for_script_element(page_data(leaderboard, arrays));
  return fill_in(hfta_page_html,
                 {{"style", hfta_page_css}, {"data", data}, {"plotly", hfta_plotly_js}, {"script", hfta_page_js}});
}

}  // namespace hfta::tuner
