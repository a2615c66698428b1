// The explorer: one choice of parameter values, shown in a card for each scenario.
// Frequencies and trajectories arrive in thousandths, and every printed number arrives as text.
// All text is inserted as text nodes, so that no name from the config is parsed as markup.

const DONATION_COLOUR = "#08519c", ASPIRATION_COLOUR = "#e2603f", SPREAD_COLOUR = "#333";
const HASH_PREFIX = "#explorer?";
const DEFAULT_CARD_COUNT = 5;
const WRAPPED_COLUMN_COUNT = 12;
const ARROW_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function appendElement(parent, tag, attributes = {}, text = "") {
  const element = tag === "svg" || parent instanceof SVGElement
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Returns the SVG element, and the scales from x in [0, 1] and from y in [0, yMax].
function appendPlot(parent, { name, xLabel, xTicks, yLabel, yMax }) {
  const svg = appendElement(parent, "svg", { viewBox: "0 0 230 140", role: "img", "aria-label": name });
  const scaleX = (x) => 40 + 180 * x, scaleY = (y) => 108 - 100 * y / yMax;
  const appendText = (attributes, text) => appendElement(svg, "text", { "text-anchor": "middle", ...attributes }, text);
  appendElement(svg, "path", { d: `M${scaleX(0)},${scaleY(yMax)}V${scaleY(0)}H${scaleX(1)}`, fill: "none", stroke: "#888" });
  for (const [x, text] of xTicks) appendText({ x: scaleX(x), y: 121 }, text);
  for (const y of [0, yMax / 2, yMax]) appendText({ x: 37, y: scaleY(y) + 4, "text-anchor": "end" }, y / 1000);
  appendText({ x: scaleX(0.5), y: 135 }, xLabel);
  appendText({ transform: "translate(11,58) rotate(-90)" }, yLabel);
  return [svg, scaleX, scaleY];
}

function drawHistograms(parent, cell, yMax) {
  const [svg, scaleX, scaleY] = appendPlot(parent, {
    name: "Histograms of aspirations and donations", xLabel: "Share of the endowment",
    xTicks: [0, 0.2, 0.4, 0.6, 0.8, 1].map((x) => [x, x]), yLabel: "Frequency", yMax,
  });
  for (const [name, fill, offset] of [["aspirations", ASPIRATION_COLOUR, 0.05], ["donations", DONATION_COLOUR, 0.5]]) {
    cell[name].forEach((frequency, bin, { length }) => appendElement(svg, "rect", {
      x: scaleX((bin + offset) / length), width: scaleX(0.45 / length) - scaleX(0),
      y: scaleY(frequency), height: scaleY(0) - scaleY(frequency), fill, "data-series": name,
    }));
  }
}

function drawTrajectory(parent, cell, yMax) {
  const lastStep = cell.steps.at(-1), normalizeStep = (step) => Math.log1p(step) / Math.log1p(lastStep);
  const xTicks = [[0, 0]], formatter = new Intl.NumberFormat("en", { notation: "compact" });
  for (let step = 10; step <= lastStep; step *= lastStep > 1e6 ? 100 : 10) {
    xTicks.push([normalizeStep(step), formatter.format(step)]);
  }
  const [svg, scaleX, scaleY] = appendPlot(parent, {
    name: "Trajectory", xLabel: "Step (logarithmic)", xTicks, yLabel: "Share", yMax,
  });
  for (const step of cell.event_steps) {
    appendElement(svg, "path", { d: `M${scaleX(normalizeStep(step))},${scaleY(0)}V${scaleY(yMax)}`, stroke: "#999", class: "event" });
  }
  const getPoints = (name) => cell.series[name].map(
    (value, index) => `${scaleX(normalizeStep(cell.steps[index]))},${scaleY(value)}`);
  for (const [name, colour, dashes] of [
    ["spread", SPREAD_COLOUR, "1.5 2"], ["mean_donation", DONATION_COLOUR, "none"], ["mean_aspiration", ASPIRATION_COLOUR, "5 3"],
  ]) {
    const band = [...getPoints(`${name}_q05`), ...getPoints(`${name}_q95`).reverse()];
    appendElement(svg, "polygon", { points: band.join(" "), fill: colour, opacity: 0.2 });
    appendElement(svg, "polyline", {
      points: getPoints(name).join(" "), fill: "none", stroke: colour, "stroke-width": 1.5,
      "stroke-dasharray": dashes, "data-series": name,
    });
  }
}

const parseNumber = (text) => Number(text?.replaceAll(",", ""));

// The entry of `values` that equals `requested`, else the nearest number, else the middle entry.
function findNearestValue(values, requested) {
  if (values.includes(requested)) return requested;
  const getDistance = (value) => Math.abs(parseNumber(value) - parseNumber(requested));
  return values.reduce(
    (nearest, value) => getDistance(value) < getDistance(nearest) ? value : nearest, values[values.length >> 1]);
}

// The sampled cell that is nearest to `choice`. Distances are between ranks, so that they do not
// depend on a parameter's unit or scale. `sample` has each parameter's value in each cell.
function findNearestSample(cells, sample, choice) {
  const distances = cells.map(() => 0);
  for (const [key, values] of Object.entries(sample).filter(([key]) => choice.has(key))) {
    const requested = choice.get(key);
    const getRank = (limit) => values.filter((value) => value <= limit).length / values.length;
    values.forEach((value, index) => {
      distances[index] += typeof value === "string"
        ? Number(value !== requested) : (getRank(value) - getRank(parseNumber(requested))) ** 2 || 0;
    });
  }
  return cells[distances.indexOf(Math.min(...distances))];
}

// One scenario: its heat map, and the plots and measures of its chosen cell.
class ScenarioCard {
  constructor(parent, scenario, id, onChoice) {
    Object.assign(this, { scenario, id });
    // Points of a grid share a cell if they differ only in a parameter that the cell ignores.
    this.cells = scenario.points.map((point, index) => ({ ...scenario.cells[point.cell], ...point, index }));
    this.element = appendElement(parent, "article", { class: "card", "data-scenario": scenario.name });
    appendElement(this.element, "h3", { title: scenario.label }, scenario.label);
    const mapContainer = appendElement(this.element, "div");
    // The table is never replaced, so that it keeps the keyboard focus.
    this.map = appendElement(mapContainer, "table", {
      class: "map", role: "grid", tabindex: 0, "aria-label": `Cells of ${scenario.label}`,
    });
    appendElement(mapContainer, "p", { class: "note" }, scenario.note);
    mapContainer.classList.toggle("single-cell", this.cells.length === 1);
    this.title = appendElement(this.element, "p", { class: "cell-title", "aria-live": "polite" });
    this.value = appendElement(this.element, "p", { class: "cell-value" });
    this.plots = appendElement(this.element, "div");
    this.measureList = appendElement(this.element, "dl");

    const chooseCell = (cell) => cell && onChoice(scenario.axes.map((axis, index) => [axis.key, cell.coordinates[index]]));
    this.map.onclick = ({ target }) => chooseCell(this.rows[target.dataset.row]?.[target.dataset.column]);
    this.map.onkeydown = (event) => {
      const offset = ARROW_OFFSETS[event.key];
      if (!offset || event.altKey || event.metaKey) return;
      event.preventDefault();
      const rowIndex = this.rows.findIndex((row) => row.includes(this.cell));
      chooseCell(this.rows[rowIndex + offset[0]]?.[this.rows[rowIndex].indexOf(this.cell) + offset[1]]);
    };
  }

  // Sets `cell`, and `rows`: the cells on the first two axes that share its other coordinates.
  selectCell(choice) {
    const { cells, scenario: { axes, sample } } = this;
    const followsMenus = !choice.has(axes[0]?.key) && Object.keys(sample).some((key) => choice.has(key));
    const coordinates = followsMenus ? findNearestSample(cells, sample, choice).coordinates
      : axes.map((axis) => findNearestValue(axis.values, choice.get(axis.key)));
    const matchesFrom = (start) => (cell) => cell.coordinates.every((value, index) => index < start || value === coordinates[index]);
    this.cell = cells.find(matchesFrom(0));
    this.isNearest = followsMenus
      || axes.some((axis, index) => choice.has(axis.key) && choice.get(axis.key) !== coordinates[index]);
    const columnCount = axes.length > 1 ? axes[1].values.length : WRAPPED_COLUMN_COUNT;
    this.rows = Object.values(Object.groupBy(cells.filter(matchesFrom(2)), (_, index) => Math.floor(index / columnCount)));
  }

  drawMap(measure, palette) {
    const { axes } = this.scenario;
    // A single axis labels the columns, unless it is wrapped into several rows.
    const [rowAxis, columnAxis] = axes.length > 1 ? axes : [null, this.rows.length === 1 && axes[0]];
    // A long axis has a label at every second value or fewer, so that the labels do not overlap.
    const appendHeader = (row, { values }, index, maxCount) => appendElement(
      row, "th", {}, index % Math.ceil(values.length / maxCount) ? "" : values[index]);
    const labelLength = rowAxis ? Math.max(...rowAxis.values.map((value) => value.length)) : 0;
    this.map.style.setProperty("--row-label-width", `${Math.min(labelLength + 0.5, 12)}ch`);
    this.map.style.setProperty("--row-height", `${Math.min(11 / this.rows.length, 2)}rem`);
    this.map.replaceChildren();
    if (columnAxis) {
      const header = appendElement(this.map, "tr");
      if (rowAxis) appendElement(header, "th", { class: "row-label" });
      columnAxis.values.forEach((_, index) => appendHeader(header, columnAxis, index, 6));
      header.classList.toggle("vertical", columnAxis.values.some((value) => value.length > 4));
    }
    this.rows.forEach((cells, rowIndex) => {
      const row = appendElement(this.map, "tr");
      if (rowAxis) appendHeader(row, rowAxis, rowIndex, 12).className = "row-label";
      cells.forEach((cell, columnIndex) => {
        const { value, text } = cell.measures[measure.column] ?? { value: null, text: "not measured" };
        const tile = appendElement(row, "td", {
          id: `${this.id}-${cell.index}`, title: `${cell.title}: ${text}`, "aria-selected": cell === this.cell,
          "data-row": rowIndex, "data-column": columnIndex,
        });
        const fraction = (value - measure.min) / (measure.max - measure.min || 1);
        if (value !== null) tile.style.backgroundColor = palette[Math.round(fraction * (palette.length - 1))];
      });
    });
    this.value.textContent = `${measure.label}: ${this.cell.measures[measure.column]?.text ?? "not measured"}`;
    this.map.setAttribute("aria-activedescendant", `${this.id}-${this.cell.index}`);
  }

  drawCell(measures, histogramMax, trajectoryMax) {
    const { cell } = this;
    this.title.textContent = cell.title + (this.isNearest ? " (the nearest cell)" : "");
    this.plots.replaceChildren();
    drawHistograms(this.plots, cell, histogramMax);
    drawTrajectory(this.plots, cell, trajectoryMax);
    this.measureList.replaceChildren();
    for (const { column, label } of measures.filter(({ column }) => (cell.measures[column]?.value ?? null) !== null)) {
      const { text, interval } = cell.measures[column];
      appendElement(this.measureList, "dt", {}, label);
      const entry = appendElement(this.measureList, "dd", { "data-measure": column }, `${text} `);
      appendElement(entry, "span", { class: "interval" }, interval);
      if (column === "second_half_change" && cell.drifting) appendElement(entry, "strong", {}, " drifting");
    }
  }
}

// The state is a URLSearchParams: `colour`, `show` (repeated), and `at.KEY` for each axis.
// The controls and the cards are both rendered from it, so they cannot disagree.
function createExplorer(root, { axes, measures, scenarios, palette }) {
  const link = root.querySelector(".permalink"), legend = root.querySelector(".colour-scale");
  const linkStatus = root.querySelector("[role=status]");
  let state;

  function updateState(entries) {
    const previousState = state.toString(), keys = new Set(entries.map(([key]) => key));
    // A cell that was chosen on a sample's own map gives way to a later choice of its parameters.
    for (const { sample, axes: [ownAxis] } of scenarios) {
      if (Object.keys(sample).some((key) => keys.has(`at.${key}`))) keys.add(`at.${ownAxis.key}`);
    }
    for (const key of keys) state.delete(key);
    for (const [key, value] of entries) state.append(key, value);
    render();
    if (state.toString() !== previousState) history.pushState(state.toString(), "", link.href);
  }

  link.onclick = async (event) => {
    event.preventDefault();
    history.replaceState(state.toString(), "", link.href);
    try {
      await navigator.clipboard.writeText(link.href);
      linkStatus.textContent = "The link is copied.";
    } catch {
      linkStatus.textContent = "The browser refused to copy the link. It is in the address bar.";
    }
  };

  function appendMenu(label, key, options) {
    const container = appendElement(root.querySelector(".menus"), "label", {}, `${label} `);
    const menu = appendElement(container, "select", { name: key, autocomplete: "off" });
    for (const [value, text] of options) appendElement(menu, "option", { value }, text);
    menu.onchange = () => updateState([[key, menu.value]]);
    return menu;
  }

  const axisMenus = axes.map(({ key, label, values }) => appendMenu(label, `at.${key}`, values.map((value) => [value, value])));
  const colourMenu = appendMenu("Colour by", "colour", measures.map(({ column, label }) => [column, label]));
  const checkboxes = scenarios.map(({ name, label: text }) => {
    const label = appendElement(root.querySelector(".scenario-choices"), "label");
    const checkbox = appendElement(label, "input", { type: "checkbox", value: name, autocomplete: "off" });
    label.append(` ${text}`);
    // The empty name keeps `show` in the state when no box is checked.
    checkbox.onchange = () => updateState(
      ["", ...checkboxes.filter((box) => box.checked).map((box) => box.value)].map((value) => ["show", value]));
    return checkbox;
  });
  const cards = scenarios.map((scenario, index) => new ScenarioCard(
    root.querySelector(".cards"), scenario, `card-${index}`,
    (entries) => updateState(entries.map(([key, value]) => [`at.${key}`, value]))));

  function render() {
    const measure = measures.find(({ column }) => column === state.get("colour")) ?? measures[0];
    const choice = new Map([...state].filter(([key]) => key.startsWith("at.")).map(([key, value]) => [key.slice(3), value]));
    axes.forEach(({ key, values, initial }, index) => {
      axisMenus[index].value = findNearestValue(values, choice.get(key) ?? initial);
      choice.set(key, axisMenus[index].value);
    });
    colourMenu.value = measure.column;
    cards.forEach((card, index) => {
      checkboxes[index].checked = state.has("show") ? state.has("show", card.scenario.name) : index < DEFAULT_CARD_COUNT;
      card.element.hidden = !checkboxes[index].checked;
    });

    const visibleCards = cards.filter((card) => !card.element.hidden);
    root.style.setProperty("--card-count", visibleCards.length);
    for (const card of visibleCards) card.selectCell(choice);
    // The cards share their vertical scales, rounded up to a multiple of 0.2.
    const findSharedMax = (getValues) => 200 * Math.ceil(
      Math.max(1, ...visibleCards.flatMap((card) => getValues(card.cell))) / 200);
    const histogramMax = findSharedMax((cell) => [...cell.donations, ...cell.aspirations]);
    const trajectoryMax = findSharedMax((cell) => Object.values(cell.series).flat());
    for (const card of visibleCards) {
      card.drawMap(measure, palette);
      card.drawCell(measures, histogramMax, trajectoryMax);
    }
    legend.replaceChildren(`${measure.label}: ${measure.min_text} `);
    appendElement(legend, "span").style.backgroundImage = `linear-gradient(to right, ${palette})`;
    legend.append(` ${measure.max_text}`);
    link.href = HASH_PREFIX + state;
    linkStatus.textContent = "";
  }

  // A link to another section replaces the hash, so each history entry stores the state too.
  function restoreState() {
    const isPermalink = location.hash.startsWith(HASH_PREFIX);
    state = new URLSearchParams(isPermalink ? location.hash.slice(HASH_PREFIX.length) : history.state ?? state ?? "");
    history.replaceState(state.toString(), "");
    render();
    if (isPermalink) root.scrollIntoView();
  }

  addEventListener("hashchange", restoreState);
  restoreState();
}
