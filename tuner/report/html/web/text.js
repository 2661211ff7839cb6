"use strict";

// Numbers as text.

function metricText(cell) {
  if (cell === null || cell === undefined) return "–";
  const x = Number(cell);
  if (!Number.isFinite(x)) return String(x);
  return x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e7) ? x.toFixed(4) : x.toExponential(2);
}

function roundedText(x, digits = 4) {
  const rounded = Number(x.toPrecision(digits));
  const isOrdinary = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e7);
  return isOrdinary ? `${rounded}` : rounded.toExponential();
}

// Only all is 100%, and only none is 0%.
function percentText(share) {
  const percent = Math.round(100 * share);
  return percent === 0 && share > 0 ? "<1%" : percent === 100 && share < 1 ? ">99%" : `${percent}%`;
}

function durationText(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const wholeText = (count) => count.toLocaleString("en");
const countText = (count, noun) => `${wholeText(count)} ${noun}${count === 1 ? "" : "s"}`;
