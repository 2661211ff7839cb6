// Fills in the page, and draws the charts again when the leaderboard's state changes.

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

function showWinner() {
  if (data.winner === null) {
    find("#verdict").textContent = sweep.finished ? "There is no winner: every trial diverged or failed" : "There is no winner yet";
    return;
  }
  find("#verdict").textContent = `${sweep.finished ? "Winner" : "Best so far"}: trial ${numbers[0]}`;
  const tile = (name, text, title) => element("div", { title }, element("b", {}, text), element("span", { className: "note" }, name));
  const spread = sweep.runs > 1 ? ` ± ${metricText(cellsOf("value_std")[0])} over ${sweep.runs} runs` : "";
  find("#scores").append(tile(sweep.metric + spread, scoreColumn.text(0), "The best of many scores is partly luck"));
  const testName = sweep.metric.replace(/^[a-z]+_/, "test_");
  if (Object.hasOwn(data.winner.test, testName)) {
    find("#scores").append(tile(testName, metricText(data.winner.test[testName]), "On rows that no ranking uses"));
  }
  for (const parameter of parameters.filter(({ indices }) => indices[0] !== null)) {
    find("#settings").append(element("span", { title: parameter.exact(0) }, `${parameter.name} `, element("b", {}, parameter.text(0))));
  }
  find("#warnings").append(...data.winner.warnings.map((text) => element("li", {}, text)));
}

// A section that would be empty is hidden. Only those that `follow` the leaderboard are drawn more than once.
const hasPlotly = "Plotly" in window;
const hasScores = scores.some(Number.isFinite);
const sections = [
  { id: "history", draw: drawHistory, shown: hasScores, follows: true },
  { id: "importance", draw: drawImportance, shown: hasScores },
  { id: "parameters", draw: drawParameters, shown: hasScores && varying.length > 0, follows: true },
  { id: "parallel", draw: drawParallel, shown: hasScores && varying.length > 1, follows: true },
  { id: "curves", draw: drawCurves, shown: data.curves.flat(2).some(Number.isFinite), follows: true },
  { id: "rungs", draw: drawRungs, shown: hasScores && data.rungs !== null, follows: true },
  { id: "arrays", draw: drawArrays, shown: data.arrays.length > 0 },
].filter(({ shown }) => shown && hasPlotly);

let latestDrawing = 0;

// One plot at a time. A later call takes over from an earlier one.
async function drawSections() {
  const drawing = ++latestDrawing;
  const mayGoOn = () => new Promise((resolve) => setTimeout(() => resolve(drawing === latestDrawing)));
  document.body.ariaBusy = "true";
  if (!(await mayGoOn())) return;
  for (const section of sections.filter(({ follows, isDrawn }) => follows || !isDrawn)) {
    for (const plot of section.draw(table)) {
      await plot;
      if (!(await mayGoOn())) return;
    }
    section.isDrawn = true;
  }
  document.body.ariaBusy = "false";
}

showHeading();
showWinner();
for (const { id } of sections) find(`#${id}`).hidden = false;
if (!hasPlotly) find("footer").textContent = "There are no charts, as hfta-tune was built without plotly.js.";
find("#leaderboard").hidden = allTrials.length === 0;
const table = new Table(drawSections);
table.update();
