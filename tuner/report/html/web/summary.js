// The top of the page: the sweep, its winner and its ensemble.

function showHeading() {
  document.title = `${sweep.name} · hfta-tune`;
  find("#name").textContent = sweep.name;
  find("#census").textContent = sweep.census;
  const facts = [
    `${sweep.method} search`,
    sweep.data,
    `begun ${sweep.created.slice(0, 16).replace("T", " ")} UTC`,
    `ran for ${durationText(sweep.seconds)}`,
    !sweep.finished && "not finished",
  ];
  find("#facts").textContent = facts.filter(Boolean).join(" · ");
}

const withoutRows = (metric) => metric.replace(/^[a-z]+_/, "");

// The names in these {metric: value}, with the sweep's own kind of metric first.
function metricNames(...values) {
  const isOwn = (name) => withoutRows(name) === withoutRows(sweep.metric);
  return [...new Set(values.flatMap(Object.keys))].sort((a, b) => isOwn(b) - isOwn(a));
}

function showWinner() {
  if (data.winner === null) {
    const ending = sweep.finished ? ": every trial diverged or failed" : " yet";
    find("#verdict").textContent = `There is no winner${ending}`;
    return;
  }
  find("#verdict").textContent = `${sweep.finished ? "Winner" : "Best so far"}: trial ${numbers[0]}`;
  const { test, warnings } = data.winner;
  const tile = (name, text, title) =>
    element("div", { title }, element("b", {}, text), element("span", { className: "note" }, name));
  const spread = sweep.runs > 1 ? ` ± ${metricText(cellsOf("value_std")[0])} over ${sweep.runs} runs` : "";
  find("#scores").append(
    tile(sweep.metric + spread, scoreColumn.text(0), "The best of many scores is partly luck"),
    ...metricNames(test).map((name) => tile(name, metricText(test[name]), "On rows that no ranking uses")),
  );
  const chip = ({ name, text, exact }) => element("span", { title: exact(0) }, `${name} `, element("b", {}, text(0)));
  find("#settings").append(...parameters.filter(({ indices }) => indices[0] !== null).map(chip));
  find("#warnings").append(...warnings.map((text) => element("li", {}, text)));
}

// The better value is bold.
function comparisonRow(name, values) {
  const texts = values.map(metricText);
  const column = metricColumn(`val_${withoutRows(name)}`);
  const lead = column ? (texts[0] - texts[1]) * (column.higherIsBetter ? 1 : -1) : 0;
  const better = lead > 0 ? 0 : lead < 0 ? 1 : null;
  return tableRow("td", name, texts.map((text, i) => (i === better ? element("b", {}, text) : text)));
}

function showEnsemble(picks) {
  const { members, validation, test, refitted } = data.ensemble;
  const winnerTest = data.winner?.test ?? {};
  const testNames = metricNames(winnerTest, test);
  const winnerValue = (name) => (data.winner ? metricColumn(name)?.value(0) : null);
  find("#ensemble").hidden = false;
  find("#ensemble h2").textContent = `Ensemble of ${countText(members.length, "trial")}`;
  find("#ensemble table").append(
    tableRow("th", "", ["Winner", "Ensemble"]),
    ...testNames.map((name) => comparisonRow(name, [winnerTest[name], test[name]])),
    ...metricNames(validation).map((name) => comparisonRow(name, [winnerValue(name), validation[name]])),
  );
  const button = ({ trial, weight }) =>
    picks.button(trialsByNumber.get(trial), `Trial ${trial} `, element("b", {}, percentText(weight)));
  find("#members").append(...[...members].sort((a, b) => b.weight - a.weight).map(button));
  setNote(
    "ensemble",
    "It averages its members' predictions by these weights. Both were chosen on the validation rows,",
    testNames.length > 0 ? "so compare them on the test rows." : "so these scores are optimistic.",
    refitted && "The exported model was then trained again on all rows: these scores are from before that.",
  );
}
