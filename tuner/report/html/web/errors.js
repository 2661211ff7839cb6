// Where the final model is wrong: a confusion matrix for classes, and residuals for amounts.

const MOST_MISTAKES = 8;

const sumOf = (counts) => counts.reduce((sum, count) => sum + count, 0);
const errorsSource = (total) => `The ${data.errors.model}, on ${countText(total, `${data.errors.rows} row`)}.`;

function confusionRow(truth) {
  const { classes, counts } = data.errors;
  const total = sumOf(counts[truth]);
  const cell = (count, guess) => {
    if (count === 0) return element("td", { className: "none" }, "0");
    // The root lets a rare mistake show.
    const shade = `var(--${guess === truth ? "accent" : "bad"}) ${55 * Math.sqrt(count / total)}%`;
    const share = `${wholeText(count)} of ${wholeText(total)} (${percentText(count / total)})`;
    const title = `Actual ${classes[truth]}, predicted ${classes[guess]}: ${share}`;
    return element("td", { title, style: `background: color-mix(in srgb, ${shade}, transparent)` }, wholeText(count));
  };
  const name = element("th", { scope: "row", title: classes[truth] }, classes[truth]);
  const recall = element("td", { className: "recall" }, total > 0 ? percentText(counts[truth][truth] / total) : "–");
  return element("tr", {}, name, ...counts[truth].map(cell), recall);
}

function showConfusion() {
  const { classes, counts } = data.errors;
  find("#confusion").hidden = false;
  const heading = (name) => element("th", { scope: "col", title: name }, element("span", {}, name));
  const corner = element("th", { className: "note" }, "predicted →", element("br"), "actual ↓");
  const matrix = find("#matrix");
  matrix.tHead.append(element("tr", {}, corner, ...classes.map(heading), heading("recall")));
  matrix.tBodies[0].append(...classes.map((_, truth) => confusionRow(truth)));
  matrix.classList.toggle("many", classes.length > 6);
  matrix.classList.toggle("upright", classes.length > 3 && classes.some((name) => name.length > 4));

  const cells = counts.flatMap((row, truth) => row.map((count, guess) => ({ truth, guess, count })));
  const mistakes = cells.filter(({ truth, guess, count }) => truth !== guess && count > 0);
  const row = ({ truth, guess, count }) => tableRow("td", classes[truth], [classes[guess], wholeText(count)]);
  const commonest = mistakes.sort((a, b) => b.count - a.count).slice(0, MOST_MISTAKES);
  find("#mistakes").hidden = mistakes.length === 0 || classes.length === 2;
  find("#mistakes table").append(tableRow("th", "Actual", ["Predicted", "Rows"]), ...commonest.map(row));
  const wrong = sumOf(mistakes.map(({ count }) => count));
  setNote(
    "confusion",
    errorsSource(sumOf(counts.flat())),
    `It gets ${wrong > 0 ? wholeText(wrong) : "none"} wrong. A cell's shade is its share of the actual class.`,
  );
}

function* drawResiduals() {
  const { actual, predicted, total } = data.errors;
  const pairs = actual.map((truth, i) => [truth, predicted[i]]).filter((pair) => pair.every(Number.isFinite));
  const describe = ([truth, guess]) =>
    Object.entries({ actual: truth, predicted: guess, residual: truth - guess })
      .map(([name, x]) => `${name}: ${roundedText(x, 5)}`)
      .join("<br>");
  const marker = { color: color("accent"), size: pairs.length > 300 ? 4 : 6, opacity: 0.55 };
  const pointsOf = (yOf) => pairs.map((pair) => ({ x: pair[1], y: yOf(...pair), text: describe(pair) }));
  const ends = pairs.length > 0 ? [Math.min, Math.max].map((end) => end(...pairs.map(([, guess]) => guess))) : [];
  const perfect = (yOf) => {
    const line = ends.map((x) => ({ x, y: yOf(x, x) }));
    return lineTrace([line], { color: color("faint"), width: 1.5, dash: "dash" }, { hoverinfo: "skip" });
  };
  const amounts = { exponentformat: "SI", minexponent: 4, automargin: true };
  const charts = [
    { title: "Actual against predicted", name: "actual", yOf: (truth) => truth },
    { title: "Residual against predicted", name: "actual − predicted", yOf: (truth, guess) => truth - guess },
  ];
  const nodes = multiples("residuals", charts.map(({ title }) => title));
  for (const [place, { name, yOf }] of charts.entries()) {
    const layout = { xaxis: axis("predicted", amounts), yaxis: axis(name, amounts) };
    yield draw(nodes[place], [pointTrace(pointsOf(yOf), marker), perfect(yOf)], layout);
  }
  setNote(
    "residuals",
    errorsSource(total),
    "A perfect prediction lies on the dashed line.",
    actual.length < total && `A sample of ${wholeText(actual.length)} is drawn.`,
    pairs.length < actual.length && `Left out as not finite: ${wholeText(actual.length - pairs.length)}.`,
  );
}
