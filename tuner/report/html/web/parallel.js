// Parallel coordinates. An axis runs from 0 to 1, over all the trials whatever the filters. It has a `column`, the
// `position` of a trial that has a value, and `ticks` as pairs of a position and a label.

const MOST_LINES = 500;
const UNUSED = -0.14; // Where a line crosses the axis of a parameter that its trial does not use.

function numberAxis(column, { low, high, log }, valueOf) {
  const [forth, back] = log ? [Math.log, Math.exp] : [Number, Number];
  const length = forth(high) - forth(low);
  const tick = (position) => [position, roundedText(back(forth(low) + position * length), 3)];
  return {
    column,
    position: (trial) => (length === 0 ? 0.5 : (forth(valueOf(trial)) - forth(low)) / length),
    ticks: (length === 0 ? [0.5] : [0, 0.25, 0.5, 0.75, 1]).map(tick),
  };
}

function parallelAxis(parameter) {
  const { values, indices, log, value } = parameter;
  const ends = { low: Number(values[0]), high: Number(values.at(-1)), log };
  if (!hasLevels(parameter)) return numberAxis(parameter, ends, value);
  const at = (index) => index / (values.length - 1);
  const { tickvals, ticktext } = levelTicks(parameter);
  const ticks = tickvals.map((index, i) => [at(index), ticktext[i]]);
  return { column: parameter, position: (trial) => at(indices[trial]), ticks };
}

const crossing = ({ column, position }, trial) => (column.value(trial) === null ? UNUSED : position(trial));

function axisLabels({ column, ticks }, x) {
  const font = { color: color("text") };
  const unused = column.indices?.includes(null) ? [[UNUSED, "<i>unused</i>"]] : [];
  const tick = ([y, text]) => ({ x, y, text, xanchor: "left", xshift: 3, bgcolor: color("card"), opacity: 0.9, font });
  const name = { x, y: 1.1, text: `<b>${label(column.name, 20)}</b>`, font: { ...font, size: 12 } };
  return [name, ...[...ticks, ...unused].map(tick)].map((annotation) => ({ ...annotation, showarrow: false }));
}

function* drawParallel(view) {
  const { table, picks } = view;
  const { trials, picked, note } = scoredTrials(view, MOST_LINES);
  const scored = allTrials.filter((trial) => scores[trial] !== null);
  const scale = scoreScale(scores);
  const scoreAxis = numberAxis(scoreColumn, scale, (trial) => scale.clamp(scores[trial]));
  const axes = [...byImportance.map(parallelAxis).reverse(), scoreAxis];
  const pointsOf = (trial) => axes.map((axis, x) => ({ x, y: crossing(axis, trial) }));

  // The better a group, the fewer trials it has, so that the best stand out.
  const shades = color("ranks").split(" ");
  const groupOf = (place) => Math.floor(shades.length * Math.sqrt(place / trials.length));
  const groups = shades.map((shade, group) => {
    const lines = trials.filter((_, place) => groupOf(place) === group).map(pointsOf);
    return lineTrace(lines, { color: shade, width: 1.2 }, { opacity: 0.85 - 0.09 * group });
  });
  const traces = [
    ...groups.reverse(),
    lineTrace(axes.map((_, x) => [{ x, y: 0 }, { x, y: 1 }]), { color: color("faint"), width: 1 }),
    ...picked.map((trial) => pickedTrace(picks, trial, pointsOf(trial))),
  ];

  // An axis at which the box catches no trial keeps its filter.
  const onSelect = ({ x, y }) => {
    const within = (ends, at) => at >= Math.min(...ends) && at <= Math.max(...ends);
    const caught = (axis) => [axis.column, scored.filter((trial) => within(y, crossing(axis, trial)))];
    table.narrowTo(axes.filter((_, at) => within(x, at)).map(caught).filter(([, inside]) => inside.length > 0));
  };
  const node = find("#parallel .plot");
  node.style.minWidth = `${120 * axes.length}px`;
  const bottom = varying.some(({ indices }) => indices.includes(null)) ? UNUSED : 0;
  const layout = {
    xaxis: { visible: false, range: [-0.06 * axes.length - 0.2, 1.06 * axes.length - 0.8] },
    yaxis: { visible: false, range: [bottom - 0.06, 1.16] },
    annotations: axes.flatMap(axisLabels),
    margin: NO_AXES,
    hovermode: false,
    dragmode: "select",
  };
  yield draw(node, traces, layout, { onSelect });
  showLegend("parallel", picks, picked);
  setNote(
    "parallel",
    "Each line is a trial, and the best are blue. Drag a box across an axis with the mouse to filter by it.",
    trials.some((trial) => scale.clamp(scores[trial]) !== scores[trial]) && "The worst scores are at their axis's end.",
    note,
  );
}
