// What page.cpp wrote. A list with an entry for each trial is in order of rank, and a trial here is an index into
// those lists: 0 is the best. The value of a metric may be "NaN", "Infinity" or "-Infinity".
//
//   sweep       its name, metric, metrics and so on
//   winner      null, or {test: {metric: value}, warnings}
//   ensemble    null, or {members: [{trial, weight}], validation: {metric: value}, test: {metric: value}, refitted}.
//               A member's `trial` is its number, and the weights add up to 1. `test` may be empty. If `refitted`, the
//               exported model was then trained again on all rows
//   errors      null, or {model: "ensemble" or "winner", rows: "test" or "validation"} with either
//               {classes, counts: [truth][guess]} or {actual, predicted, total}, a sample of `total` rows
//   columns     [{name, higherIsBetter, cells}], as in the CSV file. A cell may be null
//   parameters  [{name, numeric, log, values, indices}]: its different values as text, and each trial's index or null
//   reasons     why each trial ended early, or ""
//   ended       when each trial last trained, in seconds, or null
//   curves      [trial][metric][epoch - 1], null if not finite, for as many of the best trials as there was room for
//   importance  null, or {shares, explained}, with a share for each parameter
//   rungs       null, or {epochs, trials: [{bracket, scores}]}. Bracket i starts at rung i
//   arrays      [{number, kind, width, throughput, state}]
const data = JSON.parse(find("#data").textContent);
const { sweep } = data;

const cellsOf = (name) => data.columns.find((column) => column.name === name).cells;
const numbers = cellsOf("number");
const states = cellsOf("state");
const scores = cellsOf("value").map((cell) => (cell === null ? null : Number(cell)));
const allTrials = [...numbers.keys()];
const trialsByNumber = new Map(numbers.map((number, trial) => [number, trial]));
const metrics = [sweep.metric, ...sweep.metrics.filter((name) => name !== sweep.metric)];

// A column has a name, and gives a trial's `value` (null if it has none), its `text`, and its `exact` text. One that is
// not numeric has `values` to choose from.
function resultColumn({ name, higherIsBetter, cells }) {
  const numeric = name !== "state";
  const isMetric = numeric && !["rank", "number", "epochs", "best_epoch"].includes(name);
  const key = name === "value" ? sweep.metric : name;
  return {
    key,
    name: varying.some((other) => other.name === key) ? `${key} (result)` : key,
    numeric,
    higherIsBetter,
    values: numeric ? [] : [...new Set(cells)],
    value: (trial) => (cells[trial] !== null && numeric ? Number(cells[trial]) : cells[trial]),
    text: (trial) => (isMetric ? metricText(cells[trial]) : `${cells[trial] ?? "–"}`),
    exact: (trial) => `${cells[trial] ?? ""}`,
  };
}

function parameterColumn({ name, numeric, log, values, indices }, place) {
  // What someone typed, such as 0.99999, stays as it is, and so does an integer.
  const isLong = (text) => numeric && text.length > 8 && /[.e]/.test(text);
  const texts = values.map((text) => (isLong(text) ? roundedText(Number(text)) : text));
  const parsed = numeric ? values.map(Number) : values;
  return {
    name,
    numeric,
    log,
    values,
    texts,
    indices,
    share: data.importance?.shares[place] ?? 0,
    value: (trial) => parsed[indices[trial]] ?? null,
    text: (trial) => texts[indices[trial]] ?? "–",
    exact: (trial) => values[indices[trial]] ?? "",
  };
}

const parameters = data.parameters.map(parameterColumn);
const varying = parameters.filter((parameter) => parameter.values.length > 1);
const resultColumns = data.columns.map(resultColumn);
const metricColumn = (name) => resultColumns.find(({ key }) => key === name);
const scoreColumn = metricColumn(sweep.metric);
