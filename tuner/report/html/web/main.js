// Fills in the page, and draws the charts again when the view changes.

const hasPlotly = "Plotly" in window;
const hasScores = scores.some(Number.isFinite);
const anyCurves = data.curves.flat(2).some(Number.isFinite);

// A section that would be empty is hidden. `draw` is a generator that yields after each plot, so that the page can
// answer the user in between. Only those that `follow` the view are drawn again when it changes.
const sections = [
  { id: "picked", draw: drawPicked, shown: anyCurves, follows: true },
  { id: "history", draw: drawHistory, shown: hasScores, follows: true },
  { id: "importance", draw: drawImportance, shown: hasScores },
  { id: "parameters", draw: drawParameters, shown: hasScores && varying.length > 0, follows: true },
  { id: "parallel", draw: drawParallel, shown: hasScores && varying.length > 1, follows: true },
  { id: "curves", draw: drawCurves, shown: anyCurves, follows: true },
  { id: "rungs", draw: drawRungs, shown: hasScores && data.rungs !== null, follows: true },
  { id: "residuals", draw: drawResiduals, shown: data.errors?.actual },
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
    for (const plot of section.draw(view)) {
      await plot;
      if (!(await mayGoOn())) return;
    }
    section.isDrawn = true;
  }
  document.body.ariaBusy = "false";
}

function showView() {
  picks.show();
  table.showPicks();
  address.save();
  drawSections();
}

function loadView() {
  address.load();
  table.update();
  showView();
}

const picks = new Picks(showView);
const table = new Table(picks, showView);
const metricMenu = new Menu(find("#picked select"), metrics, sweep.metric, showView);
const colorMenu = makeColorMenu(showView);
const view = { table, picks, metricMenu, colorMenu };
const filterControls = [...table.filters].map(([column, filter]) => [`filter.${column.name}`, filter]);
const address = new Address(
  new Map([...filterControls, ["sort", table.order], ["pick", picks], ["curve", metricMenu], ["color", colorMenu]]),
);

showHeading();
showWinner();
if (data.ensemble) showEnsemble(picks);
if (data.errors?.classes) showConfusion();
for (const { id } of sections) find(`#${id}`).hidden = false;
if (!find("#rungs").hidden) showRungLists(picks);
if (!hasPlotly) find("footer").textContent = "There are no charts, as hfta-tune was built without plotly.js.";
find("#leaderboard").hidden = allTrials.length === 0;
loadView();

addEventListener("hashchange", loadView);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const section of sections) section.isDrawn = false;
  drawSections();
});
