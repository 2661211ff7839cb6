// Making and finding elements.

const TYPING_PAUSE_MS = 200;
const SERIES_COLORS = 10; // In page.css.

const find = (selector) => document.querySelector(selector);

// Users' text enters the page only as `children` and `properties`, so it is never read as HTML.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A row of a name and numbers.
function tableRow(tag, name, cells) {
  const head = element(tag, { className: "text" }, name);
  return element("tr", {}, head, ...cells.map((cell) => element(tag, {}, cell)));
}

// A colour goes by the name of its variable in page.css.
const seriesColor = (index) => `series${index % SERIES_COLORS}`;
const swatch = (name, shape = "dot") =>
  element("span", { className: `swatch ${shape}`, style: `color: var(--${name})` });

function setNote(id, ...sentences) {
  find(`#${id} > .note`).textContent = sentences.flat().filter(Boolean).join(" ");
}

function afterTyping(input, action) {
  let timer;
  input.oninput = () => {
    document.body.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_PAUSE_MS);
  };
}

// A select of names, as a control of the view.
class Menu {
  constructor(select, names, first, onChange) {
    this.select = select;
    select.append(...names.map((name) => new Option(name || "nothing", name)));
    select.value = first;
    select.onchange = onChange;
  }

  get text() {
    return this.select.value;
  }

  set text(name) {
    if ([...this.select.options].some((option) => option.value === name)) this.select.value = name;
  }
}
