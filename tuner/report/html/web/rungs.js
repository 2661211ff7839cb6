// The rungs of Hyperband, or the bands of `early_terminate`: the scores there, and which trials went on.

const MOST_LISTED = 24; // Of the trials that went on from a rung, until the user asks for the rest.

const trainedEpochs = cellsOf("epochs");
const bracketOf = (trial) => data.rungs.trials[trial].bracket;
const bracketColor = (bracket) => seriesColor(bracket + 1);
const allBrackets = () => [...new Set(allTrials.map(bracketOf))].sort((a, b) => a - b);

// Null if it is not finite, and undefined if the trial was never at that rung.
const rungScore = (trial, rung) => data.rungs.trials[trial].scores[rung - bracketOf(trial)];
const wentOn = (trial, rung) => trainedEpochs[trial] > data.rungs.epochs[rung];
const rungScoreText = (trial, rung) =>
  `at epoch ${data.rungs.epochs[rung]}: ${rungScore(trial, rung) ?? "not finite"}`;

// Best first, by their scores at the rung.
function promotedList(trials, rung, picks) {
  const sign = sweep.maximize ? -1 : 1;
  trials.sort((a, b) => sign * (rungScore(a, rung) - rungScore(b, rung)));
  const button = (trial) =>
    Object.assign(picks.button(trial, `${numbers[trial]}`), { title: `${sweep.metric} ${rungScoreText(trial, rung)}` });
  const list = element("dd", { className: "chips" }, ...trials.slice(0, MOST_LISTED).map(button));
  if (trials.length > MOST_LISTED) {
    const more = element("button", { className: "more" }, `${wholeText(trials.length - MOST_LISTED)} more`);
    more.onclick = () => {
      more.replaceWith(...trials.slice(MOST_LISTED).map(button));
      list.children[MOST_LISTED].focus();
    };
    list.append(more);
  }
  return list;
}

// These hold every trial, whatever the filters.
function showRungLists(picks) {
  const { epochs } = data.rungs;
  find("#rungs table").append(tableRow("th", "Trials that reached epoch", epochs.map(String)));
  for (const bracket of allBrackets()) {
    const name = () => element("span", {}, swatch(bracketColor(bracket)), `Bracket ${bracket + 1}`);
    const members = allTrials.filter((trial) => bracketOf(trial) === bracket);
    const reached = epochs.map((_, rung) => members.filter((trial) => rungScore(trial, rung) !== undefined));
    const counts = reached.map((trials, rung) => (rung < bracket ? "" : wholeText(trials.length)));
    find("#rungs table").append(tableRow("td", name(), counts));

    for (const [rung, trials] of reached.entries()) {
      const promoted = trials.filter((trial) => wentOn(trial, rung));
      if (promoted.length === 0) continue;
      const share = `${wholeText(promoted.length)} of ${wholeText(trials.length)}`;
      const term = element("dt", {}, name(), `, epoch ${epochs[rung]}: ${share} went on`);
      find("#promoted").append(term, promotedList(promoted, rung, picks));
    }
  }
}

function* drawRungs(view) {
  const { epochs, trials: entries } = data.rungs;
  const { picks } = view;
  const brackets = allBrackets();
  const { trials, picked, note } = scoredTrials(view);
  const values = trials.flatMap((trial) => entries[trial].scores);
  const scale = scoreScale(values);

  // Brackets stand side by side at each rung.
  const pointsOf = (trial) =>
    entries[trial].scores.map((score, i) => {
      const rung = bracketOf(trial) + i;
      const facts = [`${label(sweep.metric)} ${rungScoreText(trial, rung)}${wentOn(trial, rung) ? ", went on" : ""}`];
      const x = rung + (0.3 * bracketOf(trial)) / brackets.length;
      const symbol = score === null ? "x" : scale.hides(score) ? scale.arrow : "circle";
      return { x, y: scale.clamp(score ?? NaN), text: hoverText(trial, facts), trial, symbol };
    });
  const bracketTrace = (bracket) => {
    const lines = trials.filter((trial) => bracketOf(trial) === bracket).map(pointsOf);
    const style = { mode: "lines+markers", opacity: 0.5 };
    return lineTrace(lines, { color: color(bracketColor(bracket)), width: 1 }, style);
  };
  const highlight = (trial) => pickedTrace(picks, trial, pointsOf(trial));
  const layout = {
    xaxis: axis("epochs", { tickvals: [...epochs.keys()], ticktext: epochs.map(String) }),
    yaxis: axis(sweep.metric, scale.layout),
  };
  yield draw(find("#rungs .plot"), [...brackets.map(bracketTrace), ...picked.map(highlight)], layout, picking(picks));
  showLegend("rungs", picks, picked);
  setNote(
    "rungs",
    "At each rung, only the best trials of a bracket train on. They are listed best first: click one to pick it.",
    values.some(scale.hides) && "Triangles lie beyond the axis.",
    values.includes(null) && "Crosses diverged.",
    note,
  );
}
