// The width and throughput of each array.

function* drawArrays() {
  const stride = Math.ceil(data.arrays.length / MOST_POINTS);
  const arrays = data.arrays.filter((_, i) => i % stride === 0);
  const describe = ({ number, kind, width, throughput, state }) => {
    const speed = `${throughput ?? "unmeasured"} trial-steps/s`;
    return [`<b>Array ${number}</b>, ${label(state)}`, label(kind), `width ${width}`, speed].join("<br>");
  };
  const colorOf = ({ state }) => color(state === "done" ? "accent" : state === "open" ? "pale" : "bad");
  const nodes = multiples("arrays", ["Width", "Trial-steps per second"]);
  for (const [place, key] of ["width", "throughput"].entries()) {
    const bars = {
      type: "bar",
      x: arrays.map((array) => array.number),
      y: arrays.map((array) => array[key]),
      hovertext: arrays.map(describe),
      marker: { color: arrays.map(colorOf) },
    };
    yield draw(nodes[place], [bars], {
      xaxis: axis("array", wholeTicks(arrays.length)),
      yaxis: axis("", { rangemode: "tozero", exponentformat: "none", separatethousands: true, automargin: true }),
      bargap: arrays.length > 150 ? 0 : 0.2,
    });
  }
  setNote(
    "arrays",
    `${countText(data.arrays.length, "array")}, each a group of runs that trained as one.`,
    stride > 1 && `One in ${stride} is drawn.`,
    arrays.some(({ throughput }) => throughput === null) && "One that took few steps has no throughput.",
  );
}
