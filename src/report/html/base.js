// The data, and the few ways in which it reaches the page. A string is only ever a text node.

const readBlock = (id) => JSON.parse(document.getElementById(id).textContent);
const data = readBlock('data');

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

// `spec` is a tag and any classes, as in `p.soft`. Attributes are optional, and a function among them is a listener.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.filter(Boolean).join(' ') || null, ...attributes }, children);
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const unique = (items) => [...new Set(items)];
const plural = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

function number(value) {
  if (value == null) return '–';
  const size = Math.abs(value);
  if (size !== 0 && size < 0.0005) return value.toExponential(1);
  const [scale, prefix] = [[1e15, 'P'], [1e12, 'T'], [1e9, 'G'], [1e6, 'M']].find(([from]) => size >= from) ?? [1, ''];
  return (value / scale).toFixed(size / scale >= 100 ? 0 : size / scale >= 10 ? 1 : prefix ? 2 : 3) + prefix;
}
const brief = (value) => (Math.abs(value) < 1 ? String(+value.toPrecision(3)) : number(value)).replace(/(\.\d*?)0+(?=[A-Z]|$)/, '$1').replace(/\.(?=[A-Z]|$)/, '');
const signed = (value) => (value > 0 ? '+' : '') + number(value);
const duration = (seconds) => (seconds < 1 ? `${brief(+(seconds * 1e3).toPrecision(3))}\u00a0ms` : `${brief(+seconds.toPrecision(3))}\u00a0s`);
const bytes = (count) => (count < 1e6 ? `${brief(+(count / 1e3).toPrecision(3))} kB` : `${brief(count).replace(/[A-Z]$/, ' $&')}B`);
const interval = (row, format = number) => (row.low == null ? '' : `${format(row.low)} to ${format(row.high)}`);
const ARROWS = { higher: '↑', lower: '↓', zero: '→0', none: '' };

const FIELDS = ['family', 'metric', 'perturbation', 'group', 'direction', 'caption', 'value', 'low', 'high', 'n', 'noEffect', 'reason', 'bins'];
const toRow = (cells) => Object.fromEntries(FIELDS.map((field, index) => [field, cells[index]]));
const subjects = new Map(data.subjects.map((one) => [JSON.stringify([one.model, one.scenario]), one]));

// A model's figures on a scenario, unpacked when first asked for.
function rowsOf(model, scenario) {
  const subject = subjects.get(JSON.stringify([model, scenario]));
  return subject ? (subject.unpacked ??= subject.rows.map(toRow)) : [];
}
const mainRow = (model, scenario, family) => rowsOf(model, scenario).find((row) => row.caption != null && row.family === family);
const plainRow = (model, scenario, metric) => rowsOf(model, scenario).find((row) => row.metric === metric && row.group == null);

const models = unique([...data.models.map((model) => model.name), ...data.benchmarks.map((one) => one.model)]);
const colour = (model) => `var(--c${models.indexOf(model) % 10})`;
const named = (model) => el('span', el('span.dot', { style: `background:${colour(model)}` }), model);

// Each scenario or group of them, with the entries that it stands for.
const outline = new Map();
for (const { entry, group } of data.scenarios) outline.set(group ?? entry, [...(outline.get(group ?? entry) ?? []), entry]);

function table(header, rows) {
  const body = rows.map((cells) => el('tr', cells.map((cell) => el('td', cell))));
  return el('div.scroll', el('table.plain', el('thead', el('tr', header.map((name) => el('th', name)))), el('tbody', body)));
}

function chooser(label, values, change) {
  const options = values.map((value) => el('option', { value }, value));
  return el('select', { 'aria-label': label, change: (event) => change(event.target.value) }, options);
}

// Its content is made when it is first opened.
function lazily(details, make) {
  details.addEventListener('toggle', () => details.append(make()), { once: true });
  return details;
}

// A bar from 0 to 1 that is shaded from `low` to `high`, with a tick at any `value`.
function track(low, high, value, tint) {
  const shaded = el('i', { style: `left:${100 * low}%;width:${100 * (high - low)}%` });
  return el('span.track', { style: `color:${tint}` }, shaded, value != null && el('i', { style: `left:${100 * value}%` }));
}
