// Trials as points and lines. The charts stay quick by drawing a sample of a large sweep.

const MOST_POINTS = 1000;

// The trial's parameters, after `facts`, which are in plotly's HTML.
function hoverText(trial, facts = [`${label(scoreColumn.name)}: ${scoreColumn.text(trial)}`]) {
  const used = varying.filter(({ indices }) => indices[trial] !== null);
  const settings = used.map(({ name, text }) => `${label(name)}: ${label(text(trial))}`);
  return [`<b>Trial ${numbers[trial]}</b>, ${states[trial].toLowerCase()}`, ...facts, ...settings].join("<br>");
}

// At most `most` of the items: the first tenth, and the rest evenly spaced.
function sample(items, most) {
  if (items.length <= most) return items;
  const head = Math.floor(most / 10);
  const stride = (items.length - head) / (most - head);
  return Array.from({ length: most }, (_, i) => items[i < head ? i : head + Math.floor((i - head) * stride)]);
}

// The `trials` to draw, by rank: those that pass the filters and have a score, or a sample, with the `note` to say so.
// They include those that are `picked`.
function scoredTrials({ table, picks }, most = MOST_POINTS) {
  const byRank = (a, b) => a - b;
  const scored = table.trials.filter((trial) => scores[trial] !== null).sort(byRank);
  const picked = scored.filter((trial) => picks.has(trial));
  const trials = [...new Set([...sample(scored, most), ...picked])].sort(byRank);
  const drawn = `${wholeText(trials.length)} of ${countText(scored.length, "trial")}`;
  return { trials, picked, note: trials.length < scored.length && `Drawn: ${drawn}, the best and an even sample.` };
}

// Markers for the trials' scores, at `xOf(trial)`, with a ring round those that are picked.
function scoreMarkers(trials, xOf, scale, picks, colorOf = () => color("accent")) {
  const pointOf = (trial) => ({ x: xOf(trial), y: scale.clamp(scores[trial]), text: hoverText(trial), trial });
  const size = trials.length > 300 ? 5 : 7;
  const dots = (members, fill) => {
    const symbol = members.map((trial) => (scale.hides(scores[trial]) ? scale.arrow : "circle") + fill);
    return pointTrace(members.map(pointOf), { size, opacity: 0.8, symbol, color: members.map(colorOf) });
  };
  const finite = trials.filter((trial) => Number.isFinite(scores[trial]));
  const diverged = trials.filter((trial) => !Number.isFinite(scores[trial]));
  const picked = trials.filter((trial) => picks.has(trial));
  const ringColors = picked.map((trial) => color(picks.colorOf(trial)));
  return [
    dots(finite.filter((trial) => states[trial] !== "COMPLETE"), "-open"),
    dots(finite.filter((trial) => states[trial] === "COMPLETE"), ""),
    pointTrace(diverged.map(pointOf), { size, opacity: 0.8, symbol: "x", color: color("bad") }),
    pointTrace(picked.map(pointOf), { size: 13, symbol: "circle-open", color: ringColors, line: { width: 2.5 } }),
  ];
}

function markersNote(trials, picked, scale) {
  const has = (test) => trials.some((trial) => test(scores[trial], states[trial]));
  return [
    picked.length > 0 && "Rings mark the picked trials.",
    has((score, state) => Number.isFinite(score) && state !== "COMPLETE") && "Hollow trials are not complete.",
    has(scale.hides) && "Triangles lie beyond the axis.",
    has((score) => !Number.isFinite(score)) && "Crosses diverged.",
  ];
}

// The line of a picked trial.
function pickedTrace(picks, trial, points, mode = "lines+markers") {
  const line = { color: color(picks.colorOf(trial)), dash: picks.dashOf(trial), width: 2.5 };
  return lineTrace([points], line, { mode, name: `Trial ${numbers[trial]}` });
}

// Names the lines of these picked trials, each with its `detail`.
function showLegend(id, picks, trials, detail = () => "") {
  const entry = (trial) =>
    element("li", {}, picks.swatchOf(trial), `Trial ${numbers[trial]} `, element("b", {}, detail(trial)));
  find(`#${id} .legend`).replaceChildren(...trials.map(entry));
}

// The actions of a plot in which a click picks a trial.
const picking = (picks) => ({ onPick: (trial) => picks.toggle(trial) });
