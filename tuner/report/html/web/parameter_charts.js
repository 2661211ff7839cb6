// What the parameters did: their importance, the score against each, and parallel coordinates.

const LEAST_EXPLAINED = 0.1; // Below this R², the shares of importance are noise.
const MOST_LEVELS = 8; // A number with no more values than this is drawn like a list of names.
const MOST_LINES = 500;
const NO_AXES = { l: 10, r: 10, t: 10, b: 10 };
const UNUSED = -0.14; // Where a line crosses the axis of a parameter that its trial does not use.

const byImportance = [...varying].sort((a, b) => b.share - a.share);
const hasLevels = (parameter) => !parameter.numeric || parameter.values.length <= MOST_LEVELS;

function* drawImportance() {
  const plot = find("#importance .plot");
  plot.hidden = true;
  if (varying.length < 2) return setNote("importance", "This needs two or more parameters that vary.");
  if (data.importance === null) return setNote("importance", "This needs ten or more trials that have ended, with different scores.");
  const explained = `R² = ${data.importance.explained.toFixed(2)} on unseen trials`;
  if (data.importance.explained < LEAST_EXPLAINED) {
    return setNote("importance", `The parameters hardly predict the ranking (${explained}), so none can be called important. More trials may tell.`);
  }
  const shown = byImportance.slice(0, 12);
  const text = shown.map(({ share }) => `${Math.round(100 * share)}%`);
  const bars = { type: "bar", orientation: "h", x: shown.map(({ share }) => share), y: [...shown.keys()], text };
  yield draw(plot, [{ ...bars, textposition: "outside", hoverinfo: "skip", marker: { color: color("accent") } }], {
    xaxis: axis("", { visible: false, fixedrange: true, range: [0, 1.15 * shown[0].share] }),
    yaxis: axis("", {
      tickvals: bars.y,
      ticktext: shown.map(({ name }) => `${label(name)} `),
      tickfont: { size: 12, color: color("text") },
      range: [Math.max(shown.length, 4) - 0.5, -0.5],
      automargin: true,
      showgrid: false,
      fixedrange: true,
    }),
    bargap: 0.4,
    margin: NO_AXES,
  });
  setNote("importance", `How much a random forest needs each parameter to predict a trial's rank (${explained}).`);
}

// Ticks for a parameter with levels, at their indices.
function levelTicks(parameter) {
  const stride = Math.ceil(parameter.texts.length / 12);
  const tickvals = [...parameter.texts.keys()].filter((index) => index % stride === 0);
  return { tickvals, ticktext: tickvals.map((index) => label(parameter.texts[index], 18)) };
}

// It spans all the trials, whatever the filters.
function parameterAxis(parameter) {
  const { values, numeric, log } = parameter;
  if (hasLevels(parameter)) return axis("", { ...levelTicks(parameter), range: [-0.6, values.length - 0.4], automargin: !numeric });
  return axis("", spanning(Number(values[0]), Number(values.at(-1)), log));
}

function* drawParameters(table) {
  const { trials, note } = scoredTrials(table);
  const scale = scoreScale(trials.map((trial) => scores[trial]));
  const title = ({ name, indices }) => {
    const users = indices.filter((index) => index !== null).length;
    return users < indices.length ? `${name} (in the ${countText(users, "trial")} that used it)` : name;
  };
  const jitter = (trial) => 0.5 * (((numbers[trial] * 0.618034) % 1) - 0.5);
  const plots = multiples("parameters", byImportance.map(title));
  for (const [place, parameter] of byImportance.entries()) {
    const xOf = hasLevels(parameter) ? (trial) => parameter.indices[trial] + jitter(trial) : parameter.value;
    const users = trials.filter((trial) => parameter.indices[trial] !== null);
    yield draw(plots[place], scoreMarkers(users, xOf, scale, table.chosen), {
      xaxis: parameterAxis(parameter),
      yaxis: axis(sweep.metric, scale.layout),
    });
  }
  setNote("parameters", markersNote(trials, scale), note);
}

// An axis of the parallel coordinates runs from 0 to 1. It has a `column`, a trial's `position`, `ticks` as pairs of a
// position and a label, and the `filter` that keeps what lies between two positions, or null.
function numberAxis(column, { low, high, log }, valueOf) {
  const [forth, back] = log ? [Math.log, Math.exp] : [Number, Number];
  const valueAt = (position) => back(forth(low) + position * (forth(high) - forth(low)));
  return {
    column,
    position: (trial) => (low === high ? 0.5 : (forth(valueOf(trial)) - forth(low)) / (forth(high) - forth(low))),
    ticks: (low === high ? [0.5] : [0, 0.25, 0.5, 0.75, 1]).map((at) => [at, roundedText(valueAt(at), 3)]),
    filter: (from, to) => `${roundedText(valueAt(from))}..${roundedText(valueAt(to))}`,
  };
}

function levelAxis(parameter) {
  const { values, indices } = parameter;
  const at = (index) => index / (values.length - 1);
  const { tickvals, ticktext } = levelTicks(parameter);
  const filter = (from, to) => {
    const inside = [...values.keys()].filter((index) => at(index) >= from && at(index) <= to);
    if (parameter.numeric && inside.length > 0) return `${values[inside[0]]}..${values[inside.at(-1)]}`;
    return inside.length === 1 ? `${inside[0]}` : null;
  };
  return { column: parameter, position: (trial) => at(indices[trial]), ticks: tickvals.map((index, i) => [at(index), ticktext[i]]), filter };
}

function axisLabels({ column, ticks }, x) {
  const unused = column.indices?.includes(null) ? [[UNUSED, "<i>unused</i>"]] : [];
  const tick = ([y, text]) => ({ x, y, text, xanchor: "left", xshift: 3, bgcolor: color("card"), opacity: 0.9, font: { color: color("text") } });
  const name = { x, y: 1.1, text: `<b>${label(column.name, 20)}</b>`, font: { size: 12, color: color("text") } };
  return [name, ...[...ticks, ...unused].map(tick)].map((annotation) => ({ ...annotation, showarrow: false }));
}

function* drawParallel(table) {
  const { trials, note } = scoredTrials(table, MOST_LINES);
  const scale = scoreScale(trials.map((trial) => scores[trial]));
  const axes = [...byImportance].reverse().map((parameter) =>
    hasLevels(parameter)
      ? levelAxis(parameter)
      : numberAxis(parameter, { low: Number(parameter.values[0]), high: Number(parameter.values.at(-1)), log: parameter.log }, parameter.value),
  );
  axes.push(numberAxis(scoreColumn, scale, (trial) => scale.clamp(scores[trial])));
  const pointsOf = (trial) => axes.map(({ column, position }, x) => [x, column.value(trial) === null ? UNUSED : position(trial)]);

  // The better a group, the fewer trials it has, so that the best stand out.
  const shades = color("ranks").split(" ");
  const groupOf = (place) => Math.floor(shades.length * Math.sqrt(place / trials.length));
  const traces = shades.map((shade, group) => {
    const lines = trials.filter((_, place) => groupOf(place) === group).map(pointsOf);
    return lineTrace(lines, { color: shade, width: 1.2 }, { opacity: 0.85 - 0.09 * group });
  }).reverse();
  traces.push(lineTrace(axes.map((_, x) => [[x, 0], [x, 1]]), { color: color("faint"), width: 1 }));
  const chosen = trials.filter((trial) => trial === table.chosen).map(pointsOf);
  traces.push(lineTrace(chosen, { color: color("chosen"), width: 3 }, { mode: "lines+markers" }));

  const plot = find("#parallel .plot");
  plot.style.minWidth = `${120 * axes.length}px`;
  const bottom = varying.some(({ indices }) => indices.includes(null)) ? UNUSED : 0;
  yield draw(plot, traces, {
    xaxis: { visible: false, range: [-0.06 * axes.length, 1.06 * axes.length - 1] },
    yaxis: { visible: false, range: [bottom - 0.06, 1.16] },
    annotations: axes.flatMap(axisLabels),
    margin: NO_AXES,
    hovermode: false,
    dragmode: "select",
  });
  plot.removeAllListeners("plotly_selected");
  plot.on("plotly_selected", (event) => {
    if (!event?.range) return;
    const { x, y } = event.range;
    const crossed = axes.filter((_, at) => at >= x[0] && at <= x[1]);
    table.setFilters(crossed.map(({ column, filter }) => [column, filter(...y)]).filter(([, value]) => value !== null));
  });
  setNote("parallel", "Each line is a trial, and the best are blue. Drag a box across an axis to filter by it.", note);
}
