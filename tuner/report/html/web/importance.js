// Which parameters matter.

const LEAST_EXPLAINED = 0.1; // Below this R², the shares of importance are noise.
const NO_AXES = { l: 10, r: 10, t: 10, b: 10 };

const byImportance = [...varying].sort((a, b) => b.share - a.share);
const hasImportance = data.importance !== null && data.importance.explained >= LEAST_EXPLAINED;

// The sum of squares of the ranks between the parameter's values, as in an analysis of variance.
function rankSpread({ values, indices }) {
  const middle = (allTrials.length - 1) / 2;
  const groups = values.map((_, index) => allTrials.filter((trial) => indices[trial] === index));
  const offset = (group) => group.reduce((sum, trial) => sum + trial - middle, 0);
  return groups.reduce((sum, group) => sum + offset(group) ** 2 / group.length, 0);
}

// Of parameters with few values, the one that matters most.
function mostImportant(candidates) {
  const weight = hasImportance ? ({ share }) => share : rankSpread;
  return [...candidates].sort((a, b) => weight(b) - weight(a))[0];
}

function whyNoImportance() {
  if (varying.length < 2) return "This needs two or more parameters that vary.";
  if (data.importance === null) return "This needs ten or more trials that have ended, with different scores.";
  if (hasImportance) return null;
  const finding = `The parameters hardly predict the ranking (${explainedText()}), so none can be called important.`;
  return `${finding} More trials may tell.`;
}

const explainedText = () => `R² = ${data.importance.explained.toFixed(2)} on unseen trials`;

function* drawImportance() {
  const node = find("#importance .plot");
  const obstacle = whyNoImportance();
  node.hidden = obstacle !== null;
  if (obstacle) return setNote("importance", obstacle);
  const shown = byImportance.slice(0, 12);
  const bars = {
    type: "bar",
    orientation: "h",
    x: shown.map(({ share }) => share),
    y: [...shown.keys()],
    text: shown.map(({ share }) => `${Math.round(100 * share)}%`),
    textposition: "outside",
    hoverinfo: "skip",
    marker: { color: color("accent") },
  };
  yield draw(node, [bars], {
    xaxis: axis("", { visible: false, fixedrange: true, range: [0, 1.25 * shown[0].share] }),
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
  setNote("importance", `How much a random forest needs each one to predict a trial's rank (${explainedText()}).`);
}
