// Keeps the view after the "#" of the page's address, so that a reload, a bookmark or a link brings it back.

class Address {
  // `controls` is a Map from a key to anything with a `text` to get and set. What they hold now is the default, and
  // stays out of the address: a report that is written again then picks its own winner.
  constructor(controls) {
    this.controls = controls;
    this.defaults = new Map([...controls].map(([key, control]) => [key, control.text]));
  }

  save() {
    const texts = [...this.controls].map(([key, control]) => [key, control.text]);
    const url = new URL(location.href);
    url.hash = new URLSearchParams(texts.filter(([key, text]) => text !== this.defaults.get(key)));
    if (url.href !== location.href) history.replaceState(null, "", url);
  }

  load() {
    const saved = new URLSearchParams(location.hash.slice(1));
    for (const [key, control] of this.controls) {
      control.text = this.defaults.get(key); // It stays if the control does not know the saved text.
      if (saved.has(key)) control.text = saved.get(key);
    }
  }
}
