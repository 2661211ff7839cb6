// The filter of a column. Each kind has:
//
//   node          its element
//   text          what it holds, or "" if nothing
//   test()        a function of a trial, or null if it lets all pass
//   cover(trials) narrows it as far as these trials still pass

// The sign of a cell less the bound, or NaN if the cell has no number. What the table shows of a cell equals it too, so
// that a row which shows 0.9833 passes ">=0.9833" and fails "<0.9833".
function compareCell({ value, text }, bound) {
  if (value === null) return NaN;
  return value === bound || Number(text) === bound ? 0 : Math.sign(value - bound);
}

const parseBound = (text) => (text.trim() === "" ? NaN : Number(text));

// From "64", "0.1..0.5", "unused" or "NaN". Null if the text is none of those.
function termTest(text) {
  const word = text.trim().toLowerCase();
  if (word === "unused") return ({ value }) => value === null;
  if (word === "nan") return ({ value }) => Number.isNaN(value);
  const ends = text.split("..").map(parseBound);
  if (ends.length > 2 || ends.some(Number.isNaN)) return null;
  return (cell) => compareCell(cell, Math.min(...ends)) >= 0 && compareCell(cell, Math.max(...ends)) <= 0;
}

// From a comparison such as "<0.01", or a list of terms that may follow "=" or "!=". Null if the text is neither.
function cellTest(text) {
  const [, operator, rest] = text.match(/^\s*(<=|>=|!=|<|>|=|)(.*)$/s);
  const signs = { "<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1] }[operator];
  if (signs) {
    const bound = parseBound(rest);
    return Number.isNaN(bound) ? null : (cell) => signs.includes(compareCell(cell, bound));
  }
  const terms = rest.split(",").map(termTest);
  return terms.includes(null) ? null : (cell) => terms.some((term) => term(cell)) === (operator !== "!=");
}

class NumberFilter {
  constructor(column, onChange) {
    this.column = column;
    const ariaLabel = `Filter ${column.name}`;
    this.node = element("input", { ariaLabel, placeholder: "any", size: 1, autocapitalize: "off", spellcheck: false });
    afterTyping(this.node, onChange);
  }

  get text() {
    return this.node.value.trim();
  }

  set text(text) {
    this.node.value = text;
  }

  test() {
    const { column, node, text } = this;
    const test = cellTest(text);
    node.ariaInvalid = `${text !== "" && test === null}`;
    node.title = text;
    node.style.minWidth = text.length > 6 ? `${Math.min(text.length + 1, 24)}ch` : "";
    return test && ((trial) => test({ value: column.value(trial), text: column.text(trial) }));
  }

  cover(trials) {
    const { value, text } = this.column;
    const numbered = trials.filter((trial) => !Number.isNaN(value(trial) ?? NaN)).sort((a, b) => value(a) - value(b));
    const terms = [
      numbered.length > 0 && [...new Set([numbered[0], numbered.at(-1)].map(text))].join(".."),
      trials.some((trial) => Number.isNaN(value(trial))) && "NaN",
      trials.some((trial) => value(trial) === null) && "unused",
    ];
    this.text = terms.filter(Boolean).join(", ");
  }
}

// Its text is a JSON list of values, with null for "unused". The last option shows only while it stands for several.
class CategoryFilter {
  constructor(column, onChange) {
    this.column = column;
    this.values = column.indices?.includes(null) ? [...column.values, null] : column.values;
    this.several = element("option", { hidden: true, disabled: true });
    const options = this.values.map((value) => new Option(value ?? "unused", JSON.stringify([value])));
    const properties = { ariaLabel: `Filter ${column.name}`, onchange: onChange };
    this.node = element("select", properties, new Option("any", ""), ...options, this.several);
  }

  get text() {
    return this.node.value;
  }

  set text(text) {
    let values = [];
    try {
      values = Array.from(JSON.parse(text));
    } catch {
      // It is empty, or comes from an address that was cut short.
    }
    this.keep(new Set(values));
  }

  test() {
    const kept = this.text && new Set(JSON.parse(this.text));
    return kept ? (trial) => kept.has(this.column.value(trial)) : null;
  }

  cover(trials) {
    this.keep(new Set(trials.map(this.column.value)));
  }

  keep(wanted) {
    const kept = this.values.filter((value) => wanted.has(value));
    this.several.value = JSON.stringify(kept);
    this.several.text = kept.length > 1 ? kept.map((value) => value ?? "unused").join(", ") : "";
    this.several.hidden = kept.length < 2;
    this.node.value = kept.length > 0 ? this.several.value : "";
  }
}

const makeFilter = (column, onChange) => new (column.numeric ? NumberFilter : CategoryFilter)(column, onChange);
