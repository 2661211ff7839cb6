// The best score over time.

function* drawHistory(view) {
  const scored = view.table.trials.filter((trial) => scores[trial] !== null);
  const hasTimes = scored.every((trial) => data.ended[trial] !== null);
  const [unit, unitSeconds] =
    sweep.seconds > 7200 ? ["hours", 3600] : sweep.seconds > 300 ? ["minutes", 60] : ["seconds", 1];
  const xOf = (trial) => (hasTimes ? data.ended[trial] / unitSeconds : numbers[trial]);
  const { trials, picked, note } = scoredTrials(view);
  const scale = scoreScale(trials.map((trial) => scores[trial]));

  const records = [];
  for (const trial of scored.sort((a, b) => xOf(a) - xOf(b) || a - b)) {
    const isRecord = records.length === 0 || trial < records.at(-1);
    if (isRecord && Number.isFinite(scores[trial])) records.push(trial);
  }
  const steps = records.map((trial) => ({ x: xOf(trial), y: scale.clamp(scores[trial]) }));
  if (steps.length > 0) steps.push({ ...steps.at(-1), x: xOf(scored.at(-1)) });

  const line = lineTrace([steps], { color: color("faint"), width: 1.5, shape: "hv" }, { hoverinfo: "skip" });
  const layout = {
    xaxis: hasTimes ? axis(`${unit} of running`, { rangemode: "tozero" }) : axis("trial", wholeTicks(numbers.length)),
    yaxis: axis(sweep.metric, scale.layout),
  };
  const traces = [...scoreMarkers(trials, xOf, scale, view.picks), line];
  yield draw(find("#history .plot"), traces, layout, picking(view.picks));
  setNote("history", "The line follows the best-ranked trial so far.", markersNote(trials, picked, scale), note);
}
