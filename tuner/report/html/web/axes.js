// The scales and axes of the charts.

// For a count such as the epoch, which must have no tick at 1.5.
const wholeTicks = (most) => (most <= 8 ? { dtick: 1 } : {});

function axis(title, more = {}) {
  const grid = { gridcolor: color("line"), zeroline: false, exponentformat: "power", minexponent: 5 };
  return { title: { text: label(title), standoff: 8 }, type: "linear", ...grid, ...more };
}

// The layout of an axis from `low` to `high`.
function spanning(low, high, log) {
  const [from, to] = [low, high].map(log ? Math.log10 : Number);
  const margin = (to - from || Math.abs(to) || 1) * 0.06;
  const range = [from - margin, to + margin];
  if (!log) return { type: "linear", range };
  // Without a format, plotly writes 0.05 as "5". So few ticks make it choose powers of ten, or else 1, 2 and 5.
  const nticks = Math.min(Math.max(Math.floor(1.4 * (range[1] - range[0])), 3), 7);
  return { type: "log", range, tickformat: ".6~g", nticks };
}

// An axis for these values, without the few that are so bad that the rest would be one line: those more than `reach`
// times as far from the best as the third quartile is.
//
//   layout  for plotly's axis
//   hides   whether a value is beyond it
//   clamp   moves such a value, and NaN, to the worst end
//   arrow   the symbol that points past that end
function scoreScale(values, maximize = sweep.maximize, reach = 6) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => (maximize ? b - a : a - b));
  const best = sorted[0] ?? 0;
  const spread = (sorted[Math.floor(0.75 * (sorted.length - 1))] ?? 0) - best;
  const worst = sorted.findLast((x) => spread === 0 || (x - best) / spread <= reach) ?? 0;
  const [low, high] = [Math.min(best, worst), Math.max(best, worst)];
  const log = !maximize && low > 0 && high >= 100 * low;
  const clamp = (x) => (x >= low && x <= high ? x : worst);
  const hides = (x) => Number.isFinite(x) && clamp(x) !== x;
  const arrow = maximize ? "triangle-down" : "triangle-up";
  return { low, high, log, layout: spanning(low, high, log), hides, clamp, arrow };
}

const MOST_LEVELS = 8; // A number with no more values than this is drawn like a list of names.

const hasLevels = (parameter) => !parameter.numeric || parameter.values.length <= MOST_LEVELS;

// Ticks for a parameter with levels, at their indices.
function levelTicks(parameter) {
  const stride = Math.ceil(parameter.texts.length / 12);
  const tickvals = [...parameter.texts.keys()].filter((index) => index % stride === 0);
  return { tickvals, ticktext: tickvals.map((index) => label(parameter.texts[index], 18)) };
}
