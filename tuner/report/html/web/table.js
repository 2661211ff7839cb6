// The leaderboard, which decides what the charts show.

const PAGE_ROWS = 12;

const cellOf = (tag, column, ...content) => element(tag, { className: column.numeric ? "" : "text" }, ...content);

// The order of the rows, and the headings that set it. Its text is like "lr:desc".
class Order {
  constructor(columns, onChange) {
    this.column = columns[0];
    this.descending = false;
    const heading = (column) => {
      const onclick = () => {
        this.descending = this.column === column ? !this.descending : Boolean(column.higherIsBetter);
        this.column = column;
        onChange();
      };
      return cellOf("th", column, element("button", { onclick, title: column.name }, column.name));
    };
    this.headings = new Map(columns.map((column) => [column, heading(column)]));
  }

  get text() {
    return `${this.column.name}:${this.descending ? "desc" : "asc"}`;
  }

  set text(text) {
    const [, name, direction] = text.match(/^(.*):(asc|desc)$/s) ?? [];
    const column = [...this.headings.keys()].find((column) => column.name === name);
    if (column) Object.assign(this, { column, descending: direction === "desc" });
  }

  // Missing values go last either way, and equal ones stay in order of rank.
  sort(trials) {
    const { column, descending } = this;
    for (const [other, heading] of this.headings) {
      heading.ariaSort = other !== column ? null : descending ? "descending" : "ascending";
    }
    const keys = allTrials.map(column.value);
    const isMissing = (trial) => keys[trial] === null || Number.isNaN(keys[trial]);
    const compare = (a, b) => (keys[a] < keys[b] ? -1 : keys[a] > keys[b] ? 1 : 0);
    return trials.sort((a, b) => isMissing(a) - isMissing(b) || (descending ? compare(b, a) : compare(a, b)));
  }
}

class Table {
  // `onChange` is called when the user changes the filters or the order.
  constructor(picks, onChange) {
    this.picks = picks;
    this.changed = () => {
      this.update();
      onChange();
    };
    // The parameters go before the other metrics, of which there may be more than fit.
    const first = resultColumns.indexOf(scoreColumn) + 2;
    this.columns = [...resultColumns.slice(0, first), ...varying, ...resultColumns.slice(first)];
    this.order = new Order(this.columns, this.changed);
    this.filters = new Map(this.columns.map((column) => [column, makeFilter(column, this.changed)]));
    this.anchor = 0; // The trial from which Shift picks a range.

    const filterCells = [...this.filters].map(([column, filter]) => cellOf("th", column, filter.node));
    const rows = [[...this.order.headings.values()], filterCells];
    find("#leaderboard thead").append(...rows.map((cells) => element("tr", {}, element("td"), ...cells)));
    find("#previous").onclick = () => this.turnTo(this.page - 1);
    find("#next").onclick = () => this.turnTo(this.page + 1);
    find("#clear").onclick = () => {
      for (const filter of this.filters.values()) filter.text = "";
      this.changed();
    };
  }

  // Takes pairs of a column and the trials that its filter is to keep.
  narrowTo(pairs) {
    for (const [column, trials] of pairs) this.filters.get(column).cover(trials);
    this.changed();
  }

  // Sets `trials`, those that pass the filters, in order.
  update() {
    const filters = [...this.filters.values()];
    const tests = filters.map((filter) => filter.test()).filter(Boolean);
    this.trials = this.order.sort(allTrials.filter((trial) => tests.every((test) => test(trial))));
    find("#clear").disabled = filters.every((filter) => filter.text === "");
    this.turnTo(0);
  }

  turnTo(page) {
    this.page = page;
    const start = page * PAGE_ROWS;
    this.rows = new Map(this.trials.slice(start, start + PAGE_ROWS).map((trial) => [trial, this.makeRow(trial)]));
    find("#leaderboard tbody").replaceChildren(...this.rows.values());
    find("#previous").disabled = page === 0;
    find("#next").disabled = start + PAGE_ROWS >= this.trials.length;
    const total = countText(this.trials.length, "trial");
    find("#count").textContent = this.rows.size > 0 ? `${start + 1}–${start + this.rows.size} of ${total}` : total;
    this.showPicks();
  }

  // The rows stay, so that the keyboard's focus does.
  showPicks() {
    for (const [trial, row] of this.rows) {
      const isPicked = this.picks.has(trial);
      row.querySelector("input").checked = isPicked;
      row.classList.toggle("picked", isPicked);
      row.style.setProperty("--pick", isPicked ? `var(--${this.picks.colorOf(trial)})` : "");
    }
  }

  makeRow(trial) {
    const box = element("input", { type: "checkbox", ariaLabel: `Pick trial ${numbers[trial]}` });
    const cells = this.columns.map((column) =>
      Object.assign(cellOf("td", column, column.text(trial)), { title: column.exact(trial) }),
    );
    const properties = {
      className: states[trial].toLowerCase(),
      onmousedown: (event) => event.shiftKey && event.preventDefault(), // Which would select text.
      onclick: (event) => this.click(trial, event),
      onkeydown: (event) => this.press(trial, event),
    };
    return element("tr", properties, element("td", {}, box), ...cells);
  }

  click(trial, { shiftKey }) {
    const ends = [shiftKey && this.trials.includes(this.anchor) ? this.anchor : trial, trial];
    const [from, to] = ends.map((end) => this.trials.indexOf(end));
    const range = this.trials.slice(Math.min(from, to), Math.max(from, to) + 1);
    this.anchor = trial;
    this.rows.get(trial).querySelector("input").focus({ preventScroll: true });
    this.picks.set(range, !this.picks.has(trial));
  }

  press(trial, event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const place = this.trials.indexOf(trial) + step;
    const next = this.trials[place];
    if (next === undefined) return;
    if (!this.rows.has(next)) this.turnTo(Math.floor(place / PAGE_ROWS));
    this.rows.get(next).querySelector("input").focus();
    if (event.shiftKey) this.picks.set([trial, next], true);
  }
}
