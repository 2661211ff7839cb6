// How the sweep went: scores over time, learning curves, rungs and arrays. Each function draws one section. Those that
// are generators yield after each plot, so that the page can answer the user in between.

const MOST_CURVES = 40;
const BRACKET_COLORS = ["#3461d9", "#12a08f", "#9b59d0", "#c9a100", "#d6548f", "#5f9e2f", "#2aa5d6", "#8a6b52"];

function* drawHistory(table) {
  const scored = table.trials.filter((trial) => scores[trial] !== null);
  const hasTimes = scored.every((trial) => data.ended[trial] !== null);
  const [unit, unitSeconds] = sweep.seconds > 7200 ? ["hours", 3600] : sweep.seconds > 300 ? ["minutes", 60] : ["seconds", 1];
  const xOf = (trial) => (hasTimes ? data.ended[trial] / unitSeconds : numbers[trial]);

  const records = [];
  for (const trial of scored.sort((a, b) => xOf(a) - xOf(b) || a - b)) {
    const isRecord = records.length === 0 || trial < records.at(-1);
    if (isRecord && Number.isFinite(scores[trial])) records.push(trial);
  }
  const steps = records.map((trial) => [xOf(trial), scores[trial], hoverText(trial)]);
  if (steps.length > 0) steps.push([xOf(scored.at(-1)), ...steps.at(-1).slice(1)]);

  const { trials, note } = scoredTrials(table);
  const scale = scoreScale(trials.map((trial) => scores[trial]));
  const line = lineTrace([steps], { color: color("chosen"), width: 2, shape: "hv" });
  yield draw(find("#history .plot"), [...scoreMarkers(trials, xOf, scale, table.chosen), line], {
    xaxis: hasTimes ? axis(`${unit} of running`, { rangemode: "tozero" }) : axis("trial", wholeTicks(numbers.length)),
    yaxis: axis(sweep.metric, scale.layout),
  });
  setNote("history", "The line follows the best-ranked trial so far.", markersNote(trials, scale), note);
}

function* drawCurves(table) {
  const hasCurves = (trial) => data.curves[trial]?.[0].length > 0;
  const trials = table.trials.slice(0, MOST_CURVES).filter(hasCurves);
  const chosen = [table.chosen].filter(hasCurves);
  const epochs = Math.max(1, ...[...trials, ...chosen].map((trial) => data.curves[trial][0].length));
  const names = [sweep.metric, ...sweep.metrics.filter((name) => name !== sweep.metric)];
  const plots = multiples("curves", names);
  for (const [place, name] of names.entries()) {
    const curveOf = (trial) => data.curves[trial][sweep.metrics.indexOf(name)];
    const pointsOf = (trial) =>
      curveOf(trial).map((y, i) => [i + 1, y, `<b>Trial ${numbers[trial]}</b><br>epoch ${i + 1}: ${y}`]);
    const maximize = resultColumns.find((column) => column.name === name).higherIsBetter;
    const scale = scoreScale([...trials, ...chosen].flatMap(curveOf), maximize);
    const mode = epochs <= 3 ? "lines+markers" : "lines";
    const traces = [
      lineTrace(trials.map(pointsOf), { color: color("accent"), width: 1 }, { mode, opacity: 0.4 }),
      lineTrace(chosen.map(pointsOf), { color: color("chosen"), width: 2.5 }, { mode }),
    ];
    yield draw(plots[place], traces, { xaxis: axis("epoch", wholeTicks(epochs)), yaxis: axis("", scale.layout) });
  }
  setNote(
    "curves",
    `Of the first ${countText(Math.min(MOST_CURVES, table.trials.length), "row")} of the leaderboard, as it is sorted and filtered.`,
    chosen.length > 0 && `Trial ${numbers[table.chosen]} is orange.`,
    sweep.runs > 1 && `Each is the mean of ${sweep.runs} runs.`,
    data.curves.length < numbers.length && `This file has curves for the best ${countText(data.curves.length, "trial")}.`,
  );
}

function* drawRungs(table) {
  const { epochs, trials: entries } = data.rungs;
  const brackets = [...new Set(entries.map((entry) => entry.bracket))].sort((a, b) => a - b);
  const colorOf = (bracket) => BRACKET_COLORS[bracket % BRACKET_COLORS.length];
  const { trials, note } = scoredTrials(table);
  const scale = scoreScale(trials.flatMap((trial) => entries[trial].scores));

  // Brackets stand side by side at each rung.
  const pointsOf = (trial) => {
    const { bracket, scores } = entries[trial];
    const text = hoverText(trial);
    return scores.map((score, i) => [bracket + i + (0.3 * bracket) / brackets.length, score === null ? null : scale.clamp(score), text]);
  };
  const traces = brackets.map((bracket) => {
    const lines = trials.filter((trial) => entries[trial].bracket === bracket).map(pointsOf);
    return lineTrace(lines, { color: colorOf(bracket), width: 1 }, { mode: "lines+markers", marker: { size: 5 }, opacity: 0.6 });
  });
  traces.push(lineTrace([pointsOf(table.chosen)], { color: color("chosen"), width: 3 }, { mode: "lines+markers" }));
  yield draw(find("#rungs .plot"), traces, {
    xaxis: axis("epochs", { tickvals: [...epochs.keys()], ticktext: epochs.map(String) }),
    yaxis: axis(sweep.metric, scale.layout),
  });

  const row = (tag, first, rest) =>
    element("tr", {}, element(tag, { className: "text" }, first), ...rest.map((text) => element(tag, {}, text)));
  const rows = brackets.map((bracket) => {
    const members = entries.filter((entry) => entry.bracket === bracket);
    const reached = (rung) => members.filter((entry) => bracket + entry.scores.length > rung).length;
    const name = element("span", { style: `color: ${colorOf(bracket)}` }, `● Bracket ${bracket + 1}`);
    return row("td", name, epochs.map((_, rung) => (rung < bracket ? "" : `${reached(rung)}`)));
  });
  find("#rungs table").replaceChildren(row("th", "Trials that reached epoch", epochs.map(String)), ...rows);
  setNote("rungs", "At each rung, only the best trials of a bracket train on. Scores beyond the axis are drawn at its end.", note);
}

function* drawArrays() {
  const stride = Math.ceil(data.arrays.length / MOST_POINTS);
  const arrays = data.arrays.filter((_, i) => i % stride === 0);
  const describe = ({ number, kind, width, throughput, state }) =>
    `<b>Array ${number}</b>, ${label(state)}<br>${label(kind)}<br>width ${width}<br>${throughput ?? "unmeasured"} trial-steps/s`;
  const plots = multiples("arrays", ["Width", "Trial-steps per second"]);
  for (const [place, key] of ["width", "throughput"].entries()) {
    const bars = {
      type: "bar",
      x: arrays.map((array) => array.number),
      y: arrays.map((array) => array[key]),
      hovertext: arrays.map(describe),
      marker: { color: arrays.map(({ state }) => color(state === "done" ? "accent" : state === "open" ? "pale" : "bad")) },
    };
    const yaxis = axis("", { rangemode: "tozero", exponentformat: "none", separatethousands: true });
    yield draw(plots[place], [bars], { xaxis: axis("array", wholeTicks(arrays.length)), yaxis, bargap: arrays.length > 150 ? 0 : 0.2 });
  }
  setNote(
    "arrays",
    `${countText(data.arrays.length, "array")}, each a group of runs that trained as one.`,
    stride > 1 && `One in ${stride} is drawn.`,
    arrays.some(({ throughput }) => throughput === null) && "One that took few steps has no throughput.",
  );
}
