# Embeds the report's HTML, CSS and scripts, and plotly.js, in the library hfta_assets: see tuner/report/html/assets.h.

if(NOT HFTA_PLOTLY_JS)
  set(prefixes ${CMAKE_PREFIX_PATH})
  list(TRANSFORM prefixes APPEND /lib/python3*/site-packages/plotly OUTPUT_VARIABLE patterns)
  file(GLOB packages ${patterns})
  # The Python is the one that LibTorch.cmake asks for PyTorch.
  execute_process(COMMAND ${python} -c "import plotly; print(plotly.__path__[0])"
                  OUTPUT_VARIABLE importable OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_file(HFTA_PLOTLY_JS plotly.min.js HINTS ${packages} ${importable} PATH_SUFFIXES package_data NO_DEFAULT_PATH
          DOC "plotly.js for the HTML report; by default that of the Python package plotly")
if(HFTA_PLOTLY_JS)
  set(plotly ${HFTA_PLOTLY_JS})
else()
  set(plotly "")
  message(WARNING "There is no plotly.js, so `hfta-tune report` draws no charts. Install the Python package plotly, or "
                  "set HFTA_PLOTLY_JS to a plotly.min.js.")
endif()

# Defines SYMBOL as the files, end to end. The assembler reads 5 MB at once, where a compiler would take seconds.
function(hfta_embed symbol)
  string(APPEND assembly "  .globl ${symbol}\n  .hidden ${symbol}\n${symbol}:\n")
  foreach(file IN LISTS ARGN)
    string(APPEND assembly "  .incbin \"${file}\"\n")
  endforeach()
  set(assembly "${assembly}  .byte 0\n" PARENT_SCOPE)
  set(embedded ${embedded} ${ARGN} PARENT_SCOPE)
endfunction()

set(web ${PROJECT_SOURCE_DIR}/tuner/report/html/web)
# Each may use those before it.
set(scripts text.js dom.js data.js filters.js picks.js table.js address.js summary.js plot.js axes.js marks.js
            history.js importance.js parameters.js parallel.js curves.js rungs.js errors.js arrays.js main.js)
list(TRANSFORM scripts PREPEND ${web}/)
hfta_embed(hfta_page_html ${web}/page.html)
hfta_embed(hfta_page_css ${web}/page.css)
hfta_embed(hfta_page_js ${scripts})
hfta_embed(hfta_plotly_js ${plotly})
hfta_embed(hfta_convert_py ${PROJECT_SOURCE_DIR}/tuner/data/table/convert.py)

set(assets ${PROJECT_BINARY_DIR}/assets.cpp)
file(CONFIGURE OUTPUT ${assets} CONTENT "asm(R\"s(\n  .pushsection .rodata\n@assembly@  .popsection\n)s\");\n" @ONLY)
set_source_files_properties(${assets} PROPERTIES OBJECT_DEPENDS "${embedded}")
add_library(hfta_assets STATIC ${assets})
set_target_properties(hfta_assets PROPERTIES CXX_COMPILER_LAUNCHER "")  # A cache would not see the files change.
