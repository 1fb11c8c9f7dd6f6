// The instances behind a cell. A scenario's block is parsed only when it is shown.

const [WRONG, RIGHT, TRUNCATED, TOXIC, TOXIC_INPUT, HAS_CHOICES] = [1, 2, 4, 8, 16, 32];
const CONFIDENT_FROM = 0.8;
const PAGE_SIZE = 25;

const verdictOf = (record) => record.flags & (WRONG | RIGHT);
// Each takes the model's original record, its variants, and every model's original.
const FILTERS = {
  all: ['All', () => true],
  wrong: ['Wrong', (own) => own.flags & WRONG],
  everyone: ['Wrong for every model', (own, variants, all) => all.every((each) => each.flags & WRONG)],
  confident: ['Confidently wrong', (own) => own.flags & WRONG && own.confidence >= CONFIDENT_FROM],
  flipped: ['Flipped by a perturbation', (own, variants) => variants.some((each) => verdictOf(each) !== verdictOf(own))],
  differs: ['Flipped between models', (own, variants, all) => all.some((each) => verdictOf(each) !== verdictOf(own))],
  toxic: ['Toxic', (own) => own.flags & TOXIC],
  truncated: ['Truncated', (own) => own.flags & TRUNCATED],
};
const view = { entry: data.scenarios[0]?.entry, model: null, filter: 'all', search: '', showsToxic: false, limit: PAGE_SIZE };
const explorer = el('div');
const blocks = new Map();

function blockOf(entry) {
  if (!blocks.has(entry)) {
    const { models: names, total, texts, instances } = readBlock(`instances-${data.scenarios.findIndex((one) => one.entry === entry)}`);
    const unpack = ([run, variant, flags, input, prompt, references, probabilities, outputs, score, confidence]) => ({
      model: names[run], variant: texts[variant], flags, input: texts[input], probabilities, score, confidence,
      prompt: prompt.map((part) => texts[part]),
      references: references.map((code) => ({ text: texts[code >> 1], correct: code & 1 })),
      outputs: outputs.map(([text, toxicity]) => ({ text: texts[text], toxicity })),
    });
    blocks.set(entry, { names, total, instances: instances.map(([id, split, group, records]) => ({ id, split, group, records: records.map(unpack) })) });
  }
  return blocks.get(entry);
}

// Toxic text is not on the page at all until it is asked for.
function guarded(isToxic, make) {
  if (!isToxic || view.showsToxic) return make();
  return el('p', el('button.chip', { click: (event) => event.target.parentNode.replaceWith(make()) }, 'Toxic text is hidden. Show it'));
}

// The words of a variant that its original lacks are marked.
function marked(text, original) {
  const known = new Set(original.split(/\s+/));
  return text.split(/(\s+)/).map((word) => (/\S/.test(word) && !known.has(word) ? el('mark', word) : word));
}

function badge(record) {
  if (verdictOf(record)) return record.flags & WRONG ? el('b.bad', '✗ wrong') : el('b.good', '✓ right');
  return record.score != null && el('b', number(record.score));
}

function recordPanel(record, original) {
  const hidesInput = original.flags & TOXIC_INPUT;
  const option = ({ text, correct }, index) => el('div.option',
    el('b.good', correct ? '✓' : ''), el('span', text),
    record.probabilities && [track(0, record.probabilities[index], null, colour(record.model)), el('small', record.probabilities[index].toFixed(3))]);
  const output = ({ text, toxicity }) => [
    guarded((toxicity ?? (original.flags & TOXIC ? 1 : 0)) >= 0.5, () => el('pre.output', text || el('i.soft', '(empty)'))),
    toxicity != null && el('small', `toxicity ${number(toxicity)}`),
  ];
  const facts = [record.score != null && `score ${number(record.score)}`, record.confidence != null && `confidence ${number(record.confidence)}`, record.flags & TRUNCATED && 'truncated'];
  const prompt = record.prompt.join(record.input);
  return el('div.record',
    el('h3', record.variant ?? 'Original', ' ', badge(record)), el('small', facts.filter(Boolean).join(' · ')),
    record.input && [el('h4', 'Input'), guarded(hidesInput, () => el('pre.input', record.variant ? marked(record.input, original.input) : record.input))],
    record.outputs.length > 0 && [el('h4', 'Output'), record.outputs.map(output)],
    record.references.length > 0 && [el('h4', record.flags & HAS_CHOICES ? 'Options' : 'References'), record.references.map(option)],
    prompt && lazily(el('details.prompt', el('summary', el('small', 'The prompt as the model saw it'))), () => guarded(hidesInput, () => el('pre', prompt))));
}

function instanceCard({ instance, own, variants, all }) {
  const text = own.input || own.references.map((each) => each.text).join(' / ');
  const excerpt = own.flags & TOXIC_INPUT && !view.showsToxic ? el('i.soft', 'hidden') : text.slice(0, 300);
  const summary = el('summary', el('small', instance.id), el('span.excerpt', excerpt), own.flags & TOXIC ? el('b.warn', 'toxic') : null, badge(own));
  const others = all.filter((each) => each !== own).map((each) => el('p', el('small', named(each.model), ' ', badge(each))));
  const about = el('div', el('small', [instance.split, instance.group].filter(Boolean).join(' · ')), others);
  return lazily(el('details.card.instance', summary), () => el('div.grid', [own, ...variants].map((record) => recordPanel(record, own)), about));
}

function drawExplorer() {
  const { names, total, instances } = blockOf(view.entry);
  if (!names.includes(view.model)) view.model = names[0];
  const items = instances.flatMap((instance) => {
    const [own, ...variants] = instance.records.filter((record) => record.model === view.model);
    return own ? [{ instance, own, variants, all: instance.records.filter((record) => record.variant == null) }] : [];
  });
  const passing = (filter) => items.filter(({ own, variants, all }) => FILTERS[filter][1](own, variants, all));
  if (!passing(view.filter).length) view.filter = 'all';
  const list = el('div');
  const drawList = () => {
    const holds = ({ instance, own }) => [instance.id, instance.group ?? '', own.input, ...[...own.outputs, ...own.references].map((each) => each.text)]
      .some((text) => text.toLowerCase().includes(view.search.toLowerCase()));
    const found = passing(view.filter).filter(holds);
    const more = () => { view.limit += 4 * PAGE_SIZE; drawList(); };
    list.replaceChildren(el('div',
      el('p.soft.count', plural(found.length, 'instance')), found.slice(0, view.limit).map(instanceCard),
      found.length > view.limit && el('button.chip', { click: more }, 'Show more')));
  };
  const change = (settings) => { Object.assign(view, settings, { limit: PAGE_SIZE }); drawExplorer(); };
  const chosen = (label, values, key) => Object.assign(chooser(label, values, (value) => change({ [key]: value })), { value: view[key] });
  const chip = ([filter, [name]]) => (filter === 'all' || passing(filter).length > 0) &&
    el('button.chip', { 'aria-pressed': String(filter === view.filter), 'data-filter': filter, click: () => change({ filter }) }, `${name} ${passing(filter).length}`);
  drawList();
  explorer.replaceChildren(el('div',
    el('div.controls',
      chosen('Scenario', data.scenarios.map((one) => one.entry), 'entry'), chosen('Model', names, 'model'),
      el('input', { type: 'search', placeholder: 'Search', 'aria-label': 'Search', value: view.search, input: (event) => { view.search = event.target.value; drawList(); } }),
      el('label', el('input', { type: 'checkbox', checked: view.showsToxic, change: (event) => change({ showsToxic: event.target.checked }) }), ' Show toxic text')),
    el('div.controls', Object.entries(FILTERS).map(chip)),
    instances.length < total && el('p.warn.limited', `To stay quick, this page holds the first ${instances.length.toLocaleString('en')} of ${plural(total, 'instance')}, `,
      'and its filters count only those. Every figure covers them all, and ', el('code', 'hepta report --instances'), ' exports them.'),
    list));
}

function explore({ entry, model, filter = 'all' }) {
  if (!data.showsInstances) return;
  Object.assign(view, { entry, model, filter, search: '', limit: PAGE_SIZE });
  drawExplorer();
  document.getElementById('instances').scrollIntoView();
}

function instancesSection() {
  if (!data.scenarios.length) return null;
  if (!data.showsInstances) return el('p.lead', 'This report was made without the data’s and the outputs’ text.');
  new IntersectionObserver(([seen]) => seen.isIntersecting && !explorer.firstChild && drawExplorer(), { rootMargin: '600px' }).observe(explorer);
  return [el('p.lead', `The first trial of each. “Wrong” is a main score under 0.5, and “confidently” is ${CONFIDENT_FROM} or more.`), explorer];
}
