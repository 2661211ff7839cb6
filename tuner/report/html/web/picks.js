// The picked trials, which the charts name and colour.

const MOST_PICKS = 2 * SERIES_COLORS; // Each colour is used solid, and then dotted.

// The trials of a list of numbers such as "3, 7 10-12", and the `unknown` words, which name none.
function parseTrials(text) {
  const words = text.replace(/\s*(-|–|\.\.)\s*/g, "-").split(/[\s,;]+/).filter(Boolean);
  const named = words.map((word) => {
    const [, from, to = from] = word.match(/^#?(\d+)(?:-(\d+))?$/) ?? [];
    const isInside = (number) => number >= Math.min(from, to) && number <= Math.max(from, to);
    return numbers.filter(isInside).sort((a, b) => a - b).map((number) => trialsByNumber.get(number));
  });
  return { trials: named.flat(), unknown: words.filter((_, i) => named[i].length === 0) };
}

class Picks {
  constructor(onChange) {
    this.onChange = onChange;
    this.slots = new Map(); // A trial keeps its slot, and so its colour, while others come and go.
    this.input = find("#pick-list");
    afterTyping(this.input, () => {
      this.read(this.input.value);
      onChange();
    });
    find("#unpick").onclick = () => this.change([]);
    this.text = `${numbers[0] ?? ""}`;
  }

  get trials() {
    return [...this.slots.keys()];
  }

  get text() {
    return this.trials.map((trial) => numbers[trial]).join(", ");
  }

  set text(text) {
    this.slots.clear();
    this.read(text);
    this.input.value = this.text;
  }

  has(trial) {
    return this.slots.has(trial);
  }

  colorOf(trial) {
    return seriesColor(this.slots.get(trial));
  }

  dashOf(trial) {
    return this.slots.get(trial) < SERIES_COLORS ? "solid" : "dot";
  }

  swatchOf(trial) {
    return swatch(this.colorOf(trial), `line-${this.dashOf(trial)}`);
  }

  // Picks or drops these, and leaves the others as they are.
  set(trials, arePicked) {
    this.change(arePicked ? [...this.trials, ...trials] : this.trials.filter((trial) => !trials.includes(trial)));
  }

  toggle(trial) {
    this.set([trial], !this.has(trial));
  }

  // A button that picks or drops the trial. `show` keeps it up to date.
  button(trial, ...children) {
    const properties = { className: "trial", value: trial, onclick: () => this.toggle(trial) };
    return element("button", { ...properties, ariaPressed: `${this.has(trial)}` }, ...children);
  }

  show() {
    for (const button of document.querySelectorAll("button.trial")) {
      button.ariaPressed = `${this.has(Number(button.value))}`;
    }
    const reasonText = (trial) => data.reasons[trial] && `Trial ${numbers[trial]}: ${data.reasons[trial]}`;
    find("#chosen").textContent = this.trials.map(reasonText).filter(Boolean).join("\n");
    find("#unpick").disabled = this.slots.size === 0;
  }

  change(trials) {
    this.assign(trials);
    this.input.value = this.text;
    this.onChange();
  }

  read(text) {
    const { trials, unknown } = parseTrials(text);
    this.assign(trials, unknown);
  }

  assign(trials, unknown = []) {
    const wanted = [...new Set(trials)];
    const kept = wanted.slice(0, MOST_PICKS);
    const taken = kept.map((trial) => this.slots.get(trial));
    const free = [...Array(MOST_PICKS).keys()].filter((slot) => !taken.includes(slot));
    this.slots = new Map(kept.map((trial, i) => [trial, taken[i] ?? free.shift()]));

    const problems = [
      unknown.length > 0 && `There is no trial ${unknown.join(" or ")}.`,
      wanted.length > MOST_PICKS && `At most ${MOST_PICKS} trials can be picked.`,
    ];
    find("#pick-problem").textContent = problems.filter(Boolean).join(" ");
    this.input.ariaInvalid = `${unknown.length > 0}`;
  }
}
