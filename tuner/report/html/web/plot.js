// Drawing with plotly. All charts are SVG, so they need no WebGL.

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads its labels as HTML, so users' text must pass through this.
function label(text, most = 28) {
  const letters = [...text];
  const short = letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// A point is {x, y}, and may also have a hover `text`, a `trial` and a `symbol`.
function pointTrace(points, marker) {
  const [x, y, hovertext, customdata] = ["x", "y", "text", "trial"].map((key) => points.map((point) => point[key]));
  const symbol = points.map((point) => point.symbol ?? "circle");
  return { mode: "markers", x, y, hovertext, customdata, marker: { symbol, ...marker } };
}

// Many lines, each a list of points, as one trace, which is far quicker than one each.
function lineTrace(lines, line, more = {}) {
  const points = lines.flatMap((points) => [...points, { x: null, y: null }]);
  return { ...pointTrace(points, { color: line.color, line: { width: 0 } }), mode: "lines", line, ...more };
}

// A chart in its element. A zoom lasts until it is reset or the axes change.
class Plot {
  constructor(node) {
    this.node = node;
    this.resets = 0;
    const properties = { className: "reset", hidden: true, onclick: () => this.resetZoom() };
    this.reset = element("button", properties, "Reset zoom");
    // Plotly would take a swipe for a drag. It still gets a tap, as the mouse events that the browser makes of it.
    node.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  }

  // `onPick` gets the trial of a point that is clicked, and `onSelect` the {x, y} ranges of a box that is dragged.
  async draw(traces, layout, { onPick, onSelect } = {}) {
    Object.assign(this, { traces, layout, onPick, onSelect });
    await this.render();
    if (this.reset.isConnected) return;
    const { node } = this;
    node.append(this.reset);
    node.on("plotly_doubleclick", () => this.resetZoom());
    node.on("plotly_relayout", (change) => {
      if (Object.keys(change).some((key) => key.includes("axis.range"))) this.reset.hidden = false;
    });
    node.on("plotly_click", ({ points: [{ customdata }] }) => customdata !== undefined && this.onPick?.(customdata));
    node.on("plotly_selected", (event) => event?.range && this.onSelect?.(event.range));
  }

  resetZoom() {
    ++this.resets;
    this.render();
  }

  render() {
    const { node, traces, layout } = this;
    const uirevision = JSON.stringify([this.resets, layout.xaxis.range, layout.yaxis.range]);
    if (uirevision !== node.layout?.uirevision) this.reset.hidden = true;
    const style = {
      margin: { l: 62, r: 12, t: 24, b: 38 },
      font: { family: "system-ui, sans-serif", size: 11, color: color("faint") },
      paper_bgcolor: color("card"),
      plot_bgcolor: color("card"),
      modebar: { bgcolor: "rgba(0,0,0,0)", color: color("pale"), activecolor: color("text") },
      hoverlabel: { align: "left", bgcolor: color("card"), bordercolor: color("pale"), font: { color: color("text") } },
      hovermode: "closest",
      showlegend: false,
      uirevision,
      selectionrevision: "", // A dragged box does not last.
    };
    const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]], showTips: false };
    return Plotly.react(
      node,
      traces.map((trace) => ({ hoverinfo: "text", ...trace })),
      { ...style, ...structuredClone(layout) }, // Plotly writes a zoom into it.
      { ...config, doubleClick: false }, // Its own reset goes back to the axes that it drew first.
    );
  }
}

const plots = new Map();

function draw(node, traces, layout, actions) {
  node.hidden = false;
  if (!plots.has(node)) plots.set(node, new Plot(node));
  return plots.get(node).draw(traces, layout, actions);
}

// A titled plot for each name, in the section's grid. Later calls give the same ones.
function multiples(id, names) {
  const grid = find(`#${id} .multiples`);
  const titled = (name) => element("div", {}, element("h3", {}, name), element("div", { className: "plot" }));
  if (grid.children.length === 0) grid.append(...names.map(titled));
  return grid.querySelectorAll(".plot");
}
