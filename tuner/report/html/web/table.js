// The leaderboard, which decides what the charts show.

const PAGE_ROWS = 12;
const TYPING_PAUSE_MS = 200;

// A test of a number, from "<0.01", ">=8", "!=0", "64" or "0.1..0.5". Null if the text is none of those.
function numberTest(text) {
  const parse = (part) => (part.trim() === "" ? NaN : Number(part));
  const ends = text.split("..").map(parse);
  if (ends.length === 2) return ends.some(Number.isNaN) ? null : (x) => x >= Math.min(...ends) && x <= Math.max(...ends);
  const [, sign, rest] = text.match(/^\s*(<=|>=|!=|<|>|=|)(.*)$/);
  const bound = parse(rest);
  if (Number.isNaN(bound)) return null;
  const tests = { "<": (x) => x < bound, "<=": (x) => x <= bound, ">": (x) => x > bound, ">=": (x) => x >= bound };
  // What the table shows of a number is equal to it too.
  return tests[sign] ?? ((x, shown) => (x === bound || Number(shown) === bound) === (sign !== "!="));
}

class Table {
  // `onChange` is called when the trials that pass the filters, their order or the chosen trial change.
  constructor(onChange) {
    this.onChange = onChange;
    // The parameters go before the other metrics, of which there may be more than fit.
    const first = resultColumns.indexOf(scoreColumn) + 2;
    this.columns = [...resultColumns.slice(0, first), ...varying, ...resultColumns.slice(first)];
    this.order = { column: this.columns[0], descending: false };
    this.filters = new Map(this.columns.map((column) => [column, this.makeFilter(column)]));
    this.headings = new Map(this.columns.map((column) => [column, this.makeHeading(column)]));
    this.trials = allTrials;
    this.chosen = 0;
    this.page = 0;

    const filterCells = this.columns.map((column) => this.cell("th", column, this.filters.get(column)));
    find("#leaderboard thead").append(element("tr", {}, ...this.headings.values()), element("tr", {}, ...filterCells));
    find("#previous").onclick = () => this.turnTo(this.page - 1);
    find("#next").onclick = () => this.turnTo(this.page + 1);
    find("#clear").onclick = () => this.setFilters(this.columns.map((column) => [column, ""]));
  }

  // Takes pairs of a column and what its filter is to hold: text for numbers, and otherwise an index into its values.
  setFilters(pairs) {
    for (const [column, value] of pairs) this.filters.get(column).value = value;
    this.update();
  }

  update() {
    const tests = this.columns.map((column) => this.testOf(column)).filter(Boolean);
    this.trials = allTrials.filter((trial) => tests.every((test) => test(trial)));
    this.sort();
    find("#clear").disabled = [...this.filters.values()].every((filter) => filter.value === "");
    this.turnTo(0);
    this.onChange();
  }

  cell(tag, column, content) {
    return element(tag, { className: column.numeric ? "" : "text" }, content);
  }

  makeHeading(column) {
    const onclick = () => {
      const descending = this.order.column === column ? !this.order.descending : Boolean(column.higherIsBetter);
      this.order = { column, descending };
      this.update();
    };
    return this.cell("th", column, element("button", { onclick, title: column.name }, column.name));
  }

  makeFilter(column) {
    const ariaLabel = `Filter ${column.name}`;
    if (!column.numeric) {
      const options = column.values.map((value, index) => new Option(value, index));
      return element("select", { ariaLabel, onchange: () => this.update() }, new Option("any", ""), ...options);
    }
    const oninput = () => {
      document.body.ariaBusy = "true";
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.update(), TYPING_PAUSE_MS);
    };
    return element("input", { ariaLabel, oninput, placeholder: "any", size: 1 });
  }

  // Null if the column's filter is empty or makes no sense.
  testOf(column) {
    const filter = this.filters.get(column);
    filter.ariaInvalid = "false";
    if (filter.value.trim() === "") return null;
    if (!column.numeric) return (trial) => column.value(trial) === column.values[filter.value];
    const test = numberTest(filter.value);
    filter.ariaInvalid = `${test === null}`;
    return test && ((trial) => test(column.value(trial) ?? NaN, column.text(trial)));
  }

  // Missing values go last either way, and equal ones stay in order of rank.
  sort() {
    const { column, descending } = this.order;
    const keys = allTrials.map(column.value);
    const isMissing = (trial) => keys[trial] === null || Number.isNaN(keys[trial]);
    const compare = (a, b) => (keys[a] < keys[b] ? -1 : keys[a] > keys[b] ? 1 : 0);
    this.trials.sort((a, b) => isMissing(a) - isMissing(b) || (descending ? compare(b, a) : compare(a, b)));
    for (const [other, heading] of this.headings) {
      heading.ariaSort = other !== column ? null : descending ? "descending" : "ascending";
    }
  }

  choose(trial) {
    this.chosen = trial;
    this.turnTo(this.page);
    this.onChange();
  }

  turnTo(page) {
    this.page = page;
    const start = page * PAGE_ROWS;
    const shown = this.trials.slice(start, start + PAGE_ROWS);
    find("#leaderboard tbody").replaceChildren(...shown.map((trial) => this.makeRow(trial)));
    find("#previous").disabled = page === 0;
    find("#next").disabled = start + PAGE_ROWS >= this.trials.length;
    const total = countText(this.trials.length, "trial");
    find("#count").textContent = shown.length > 0 ? `${start + 1}–${start + shown.length} of ${total}` : total;
    const reason = data.reasons[this.chosen];
    find("#chosen").textContent = reason ? `Trial ${numbers[this.chosen]}: ${reason}` : "";
  }

  makeRow(trial) {
    const cells = this.columns.map((column) =>
      Object.assign(this.cell("td", column, column.text(trial)), { title: column.exact(trial) }),
    );
    const ariaCurrent = `${trial === this.chosen}`;
    return element("tr", { className: states[trial].toLowerCase(), ariaCurrent, onclick: () => this.choose(trial) }, ...cells);
  }
}
