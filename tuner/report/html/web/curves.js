// Learning curves: those of the picked trials beside the leaderboard, and those of its first rows.

const MOST_CURVES = 40;

const hasCurves = (trial) => data.curves[trial]?.[0].length > 0;
const curveOf = (trial, metric) => data.curves[trial][sweep.metrics.indexOf(metric)];

// The first point of each stretch of a curve whose values pass the test.
const startsOf = (points, test) => points.filter(({ y }, i) => test(y) && (i === 0 || !test(points[i - 1].y)));

// Draws the `picked` trials over the `others`, and returns the sentences that explain its markers.
function* drawCurvePlot(node, metric, picks, { picked, others = [], reach, actions }) {
  const trials = [...others, ...picked];
  const values = trials.flatMap((trial) => curveOf(trial, metric));
  const scale = scoreScale(values, metricColumn(metric).higherIsBetter, reach);
  const pointsOf = (trial) =>
    curveOf(trial, metric).map((y, i) => {
      const text = `<b>Trial ${numbers[trial]}</b><br>epoch ${i + 1}: ${y ?? "not finite"}`;
      return { x: i + 1, y, text, trial };
    });
  const lines = trials.map(pointsOf);
  const epochs = Math.max(1, ...lines.map((points) => points.length));
  const modeOf = (length) => (length <= 3 ? "lines+markers" : "lines");

  const atWorstEnd = (point) => ({ ...point, y: scale.clamp(NaN) });
  const beyond = lines.flatMap((points) => startsOf(points, scale.hides)).map(atWorstEnd);
  const broken = lines.flatMap((points) => startsOf(points, (y) => y === null)).map(atWorstEnd);
  const colorOf = ({ trial }) => color(picks.has(trial) ? picks.colorOf(trial) : "faint");
  const faint = { mode: modeOf(epochs), opacity: 0.7 };
  const traces = [
    lineTrace(lines.slice(0, others.length), { color: color("pale"), width: 1 }, faint),
    pointTrace(lines.filter((points) => points.length === 1).flat(), { color: color("pale"), size: 4 }),
    pointTrace(beyond, { symbol: scale.arrow, size: 8, color: beyond.map(colorOf) }),
    pointTrace(broken, { symbol: "x", size: 8, color: broken.map(colorOf) }),
    ...picked.map((trial, i) => {
      const points = lines[others.length + i];
      return pickedTrace(picks, trial, points, modeOf(points.filter(({ y }) => y !== null).length));
    }),
  ];
  const layout = { xaxis: axis("epoch", wholeTicks(epochs)), yaxis: axis("", scale.layout) };
  const margin = { l: 52, r: 12, t: 24, b: 38 };
  yield draw(node, traces, { ...layout, margin }, actions);
  return [
    beyond.length > 0 && "At a triangle a curve is beyond the axis: pick its trial to see it whole by the leaderboard.",
    broken.length > 0 && "From a cross on, a curve is not finite.",
  ];
}

const runsNote = sweep.runs > 1 && `Each curve is the mean of ${sweep.runs} runs.`;
const roomNote =
  data.curves.length < numbers.length && `This file has curves for the best ${countText(data.curves.length, "trial")}.`;

function* drawPicked({ picks, metricMenu }) {
  const metric = metricMenu.text;
  const picked = picks.trials.filter(hasCurves);
  showLegend("picked", picks, picks.trials, (trial) =>
    hasCurves(trial) ? metricColumn(metric).text(trial) : "has no curve",
  );
  const node = find("#picked .plot");
  node.style.visibility = picked.length > 0 ? "" : "hidden";
  const notes = yield* drawCurvePlot(node, metric, picks, { picked, reach: Infinity });
  setNote("picked", notes, picked.length > 0 && runsNote, picked.length < picks.trials.length && roomNote);
}

function* drawCurves({ table, picks }) {
  const rows = table.trials.slice(0, MOST_CURVES);
  const others = rows.filter((trial) => hasCurves(trial) && !picks.has(trial));
  const picked = picks.trials.filter(hasCurves);
  showLegend("curves", picks, picked);
  const nodes = multiples("curves", metrics);
  const notes = [];
  for (const [place, metric] of metrics.entries()) {
    notes.push(...(yield* drawCurvePlot(nodes[place], metric, picks, { picked, others, actions: picking(picks) })));
  }
  const source = `Grey: the first ${countText(rows.length, "row")} of the leaderboard, as it is sorted and filtered.`;
  setNote("curves", source, [...new Set(notes)], runsNote, roomNote);
}
