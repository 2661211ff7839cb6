"use strict";

// What page.cpp wrote. A list with an entry for each trial is in order of rank, and a trial here is an index into
// those lists: 0 is the best.
//
//   sweep       its name, metric, metrics and so on
//   winner      null, or {test: {metric: value}, warnings}
//   columns     [{name, higherIsBetter, cells}], as in the CSV file. A cell may be null, "NaN" or "Infinity"
//   parameters  [{name, numeric, log, values, indices}]: its different values as text, and each trial's index or null
//   reasons     why each trial ended early, or ""
//   ended       when each trial last trained, in seconds, or null
//   curves      [trial][metric][epoch - 1], for as many of the best trials as there was room for
//   importance  null, or {shares, explained}, with a share for each parameter
//   rungs       null, or {epochs, trials: [{bracket, scores}]}. Bracket i starts at rung i
//   arrays      [{number, kind, width, throughput, state}]
const data = JSON.parse(document.getElementById("data").textContent);
const { sweep } = data;

const cellsOf = (name) => data.columns.find((column) => column.name === name).cells;
const numbers = cellsOf("number");
const states = cellsOf("state");
const scores = cellsOf("value").map((cell) => (cell === null ? null : Number(cell)));
const allTrials = [...numbers.keys()];

function metricText(cell) {
  const x = Number(cell);
  if (!Number.isFinite(x)) return String(x);
  return x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e7) ? x.toFixed(4) : x.toExponential(2);
}

function roundedText(x, digits = 4) {
  const rounded = Number(x.toPrecision(digits));
  return rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7) ? rounded.toExponential() : `${rounded}`;
}

function durationText(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const countText = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A column has a name, and gives a trial's `value` (null if it has none), its `text`, and its `exact` text. One that is
// not numeric has `values` to choose from.
function resultColumn({ name, higherIsBetter, cells }) {
  const numeric = name !== "state";
  const isMetric = numeric && !["rank", "number", "epochs", "best_epoch"].includes(name);
  return {
    name: name === "value" ? sweep.metric : varying.some((other) => other.name === name) ? `${name} (result)` : name,
    numeric,
    higherIsBetter,
    values: numeric ? [] : [...new Set(cells)],
    value: (trial) => (cells[trial] !== null && numeric ? Number(cells[trial]) : cells[trial]),
    text: (trial) => (cells[trial] === null ? "–" : isMetric ? metricText(cells[trial]) : `${cells[trial]}`),
    exact: (trial) => `${cells[trial] ?? ""}`,
  };
}

function parameterColumn({ name, numeric, log, values, indices }, place) {
  // What someone typed, such as 0.99999, stays as it is, and so does an integer.
  const texts = values.map((text) => (numeric && text.length > 8 && /[.e]/.test(text) ? roundedText(Number(text)) : text));
  return {
    name,
    numeric,
    log,
    values,
    texts,
    indices,
    share: data.importance?.shares[place] ?? 0,
    value: (trial) => (indices[trial] === null ? null : numeric ? Number(values[indices[trial]]) : values[indices[trial]]),
    text: (trial) => texts[indices[trial]] ?? "–",
    exact: (trial) => values[indices[trial]] ?? "",
  };
}

const parameters = data.parameters.map(parameterColumn);
const varying = parameters.filter((parameter) => parameter.values.length > 1);
const resultColumns = data.columns.map(resultColumn);
const scoreColumn = resultColumns[data.columns.findIndex((column) => column.name === "value")];

// Users' text enters the page only as `children` and `properties`, so it is never read as HTML.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const find = (selector) => document.querySelector(selector);
