// The score against each parameter.

const colorable = byImportance.filter((parameter) => hasLevels(parameter) && parameter.values.length <= SERIES_COLORS);

// It starts at the category that matters most.
function makeColorMenu(onChange) {
  const first = mostImportant(colorable.filter(({ numeric }) => !numeric));
  find("#parameters label").hidden = colorable.length === 0;
  return new Menu(find("#color-by"), ["", ...colorable.map(({ name }) => name)], first?.name ?? "", onChange);
}

// Shows the legend of the parameter's values, and returns each trial's colour.
function colorBy(parameter) {
  const legend = find("#parameters .legend");
  legend.replaceChildren();
  if (!parameter) return undefined;
  const nameOf = (index) => (index === null ? "pale" : seriesColor(index + 1)); // The first is the winner's ring.
  const indices = [...parameter.values.keys(), ...(parameter.indices.includes(null) ? [null] : [])];
  const entry = (index) => element("li", {}, swatch(nameOf(index)), parameter.texts[index] ?? "unused");
  legend.append(...indices.map(entry));
  const colors = new Map(indices.map((index) => [index, color(nameOf(index))]));
  return (trial) => colors.get(parameter.indices[trial]);
}

// It spans all the trials, whatever the filters.
function parameterAxis(parameter) {
  const { values, numeric, log } = parameter;
  if (!hasLevels(parameter)) return axis("", spanning(Number(values[0]), Number(values.at(-1)), log));
  return axis("", { ...levelTicks(parameter), range: [-0.6, values.length - 0.4], automargin: !numeric });
}

function* drawParameters(view) {
  const { picks, colorMenu } = view;
  const { trials, picked, note } = scoredTrials(view);
  const scale = scoreScale(trials.map((trial) => scores[trial]));
  const colorOf = colorBy(colorable.find(({ name }) => name === colorMenu.text));
  const title = ({ name, indices }) => {
    const users = indices.filter((index) => index !== null).length;
    return users < indices.length ? `${name} (in the ${countText(users, "trial")} that used it)` : name;
  };
  const jitter = (trial) => 0.5 * (((numbers[trial] * 0.618034) % 1) - 0.5);
  const nodes = multiples("parameters", byImportance.map(title));
  for (const [place, parameter] of byImportance.entries()) {
    const xOf = hasLevels(parameter) ? (trial) => parameter.indices[trial] + jitter(trial) : parameter.value;
    const users = trials.filter((trial) => parameter.indices[trial] !== null);
    const layout = { xaxis: parameterAxis(parameter), yaxis: axis(sweep.metric, scale.layout) };
    yield draw(nodes[place], scoreMarkers(users, xOf, scale, picks, colorOf), layout, picking(picks));
  }
  setNote("parameters", markersNote(trials, picked, scale), note);
}
