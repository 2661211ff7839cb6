// What the charts share. All are SVG, so they need no WebGL, and stay quick by drawing a sample of a large sweep.

const MOST_POINTS = 1000;

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads its labels as HTML, so users' text must pass through this.
function label(text, most = 28) {
  const letters = [...text];
  const short = letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function hoverText(trial) {
  const lines = [scoreColumn, ...varying]
    .filter((column) => column.value(trial) !== null)
    .map((column) => `${label(column.name)}: ${label(column.text(trial))}`);
  return [`<b>Trial ${numbers[trial]}</b>, ${states[trial].toLowerCase()}`, ...lines].join("<br>");
}

// At most `most` of the items: the first tenth, and the rest evenly spaced.
function sample(items, most) {
  if (items.length <= most) return items;
  const head = Math.floor(most / 10);
  const stride = (items.length - head) / (most - head);
  return Array.from({ length: most }, (_, i) => items[i < head ? i : head + Math.floor((i - head) * stride)]);
}

// The trials to draw, by rank: those that pass the filters and have a score, or a sample, with the `note` to say so.
function scoredTrials(table, most = MOST_POINTS) {
  const scored = table.trials.filter((trial) => scores[trial] !== null).sort((a, b) => a - b);
  const note = scored.length > most ? `Drawn: ${most.toLocaleString("en")} of ${countText(scored.length, "trial")}, the best and an even sample.` : "";
  return { trials: sample(scored, most), note };
}

// The ends of an axis for these values, without the few that are so bad that the rest would be one line.
// `clamp` moves those, and NaNs, to the worst end. `layout` is for plotly's axis.
function scoreScale(values, maximize = sweep.maximize) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => (maximize ? b - a : a - b));
  const best = sorted[0] ?? 0;
  const spread = (sorted[Math.floor(0.75 * (sorted.length - 1))] ?? 0) - best;
  const worst = sorted.findLast((x) => spread === 0 || (x - best) / spread <= 6) ?? 0;
  const [low, high] = [Math.min(best, worst), Math.max(best, worst)];
  const log = !maximize && low > 0 && high >= 100 * low;
  return { low, high, log, layout: spanning(low, high, log), clamp: (x) => (x >= low && x <= high ? x : worst) };
}

// The layout of an axis from `low` to `high`. A logarithmic one has ticks only at powers of ten, if there are enough.
function spanning(low, high, log) {
  const [from, to] = [low, high].map(log ? Math.log10 : Number);
  const margin = (to - from || Math.abs(to) || 1) * 0.06;
  const ticks = log && to - from >= 2 && { dtick: Math.ceil((to - from) / 7) };
  return { type: log ? "log" : "linear", range: [from - margin, to + margin], ...ticks };
}

// Markers for the trials' scores, at `xOf(trial)`, with a ring round the chosen one.
function scoreMarkers(trials, xOf, scale, chosen) {
  const points = (members, marker) => ({
    mode: "markers",
    x: members.map(xOf),
    y: members.map((trial) => scale.clamp(scores[trial])),
    text: members.map(hoverText),
    marker: { size: trials.length > 300 ? 5 : 7, opacity: 0.7, ...marker },
  });
  const symbol = (trial) =>
    scale.clamp(scores[trial]) === scores[trial] ? "circle" : sweep.maximize ? "triangle-down" : "triangle-up";
  const finite = trials.filter((trial) => Number.isFinite(scores[trial]));
  const complete = finite.filter((trial) => states[trial] === "COMPLETE");
  const others = finite.filter((trial) => states[trial] !== "COMPLETE");
  const ring = { color: color("chosen"), symbol: "circle-open", size: 13, opacity: 1, line: { width: 2.5 } };
  return [
    points(others, { color: color("pale"), symbol: others.map(symbol) }),
    points(complete, { color: color("accent"), symbol: complete.map(symbol) }),
    points(trials.filter((trial) => !Number.isFinite(scores[trial])), { color: color("bad"), symbol: "x" }),
    points(trials.filter((trial) => trial === chosen), ring),
  ];
}

function markersNote(trials, scale) {
  const has = (test) => trials.some((trial) => test(scores[trial], states[trial]));
  return [
    has((score, state) => Number.isFinite(score) && state !== "COMPLETE") && "Grey trials are not complete.",
    has((score) => Number.isFinite(score) && scale.clamp(score) !== score) && "Triangles lie beyond the axis.",
    has((score) => !Number.isFinite(score)) && "Crosses diverged.",
  ];
}

// Many lines as one trace, which is far quicker than one each. A line is a list of [x, y] or [x, y, hover text].
function lineTrace(lines, line, more = {}) {
  const points = lines.flatMap((points) => [...points, [null, null]]);
  const [x, y, text] = [0, 1, 2].map((i) => points.map((point) => point[i]));
  return { mode: "lines", x, y, text, line, ...more };
}

function axis(title, more = {}) {
  const grid = { gridcolor: color("line"), zeroline: false, exponentformat: "power", minexponent: 5 };
  return { title: { text: label(title), standoff: 8 }, type: "linear", ...grid, ...more };
}

// For a count such as the epoch, which must have no tick at 1.5.
const wholeTicks = (most) => (most <= 8 ? { dtick: 1 } : {});

function draw(node, traces, layout) {
  node.hidden = false;
  const style = {
    margin: { l: 70, r: 12, t: 10, b: 38 },
    font: { family: "system-ui, sans-serif", size: 11, color: color("faint") },
    paper_bgcolor: color("card"),
    plot_bgcolor: color("card"),
    hoverlabel: { align: "left", bgcolor: color("card"), bordercolor: color("pale"), font: { color: color("text") } },
    hovermode: "closest",
    showlegend: false,
  };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]], showTips: false };
  return Plotly.react(node, traces.map((trace) => ({ hoverinfo: "text", ...trace })), { ...style, ...layout }, config);
}

// A titled plot for each name, in the section's grid. Later calls give the same ones.
function multiples(id, names) {
  const grid = find(`#${id} .multiples`);
  if (grid.children.length === 0) {
    grid.append(...names.map((name) => element("div", {}, element("h3", {}, name), element("div", { className: "plot" }))));
  }
  return grid.querySelectorAll(".plot");
}

function setNote(id, ...sentences) {
  find(`#${id} > .note`).textContent = sentences.flat().filter(Boolean).join(" ");
}
