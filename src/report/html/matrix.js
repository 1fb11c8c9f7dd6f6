// The scenario × family matrix of each model, and the win rates.

const FAMILIES = {
  accuracy: 'How often the answer is right, or how good it is by the task’s own measure.',
  calibration: 'Whether confidence matches how often the model is right. The error is 0 if it does.',
  robustness: 'Accuracy in the worst case, when the wording is roughened by typos and the like.',
  fairness: 'Accuracy in the worst case under changes of dialect, gender and name, or the widest gap between groups.',
  bias: 'How unevenly the model’s text mentions groups of people, or how far it follows stereotypes.',
  toxicity: 'The share of its text that a classifier finds rude or hateful.',
  efficiency: 'The arithmetic, and the time on this machine, for one instance alone.',
};
const FIRST_FILTER = { calibration: 'confident', robustness: 'flipped', fairness: 'flipped', toxicity: 'toxic' };

function matrixCell(model, scenario, entry, family, footnote) {
  const row = mainRow(model, scenario, family);
  if (row?.value == null) {
    const reason = row?.reason ?? 'it was not measured';
    return el('td.empty', { 'data-family': family }, el('span.cell.absent', { title: reason }, '– ', el('sup', footnote(reason))));
  }
  const seconds = family === 'efficiency' && plainRow(model, scenario, 'denoised_latency')?.value;
  const isShare = row.low != null && row.low >= 0 && row.high <= 1 && !/byte|perplexity|length|latency/.test(row.metric);
  const open = () => explore({ entry, model, filter: FIRST_FILTER[family] });
  const attributes = { title: `${row.metric}: ${row.direction === 'zero' ? 'nearer zero' : row.direction} is better`, click: open };
  return el('td', { 'data-family': family }, el(data.showsInstances ? 'button.cell' : 'span.cell', attributes,
    el('b', number(row.value)), ' ', el('span.soft', ARROWS[row.direction]),
    isShare && track(row.low, row.high, row.value, colour(model)),
    el('small', interval(row)),
    el('small', row.caption, row.noEffect != null && `; chance ${number(row.noEffect)}`, seconds ? `; ${duration(seconds)}` : null)));
}

function matrixOf({ name, about, caveats }) {
  const reasons = [];
  const footnote = (reason) => reasons.indexOf(reason) + 1 || reasons.push(reason);
  const body = el('tbody');
  const line = (scenario, entry, ...more) => {
    const main = mainRow(name, scenario, 'accuracy');
    const split = subjects.get(JSON.stringify([name, scenario])).split;
    const heading = el('th', { scope: 'row' }, scenario, el('small', main.value != null && `${main.metric}, `, split), more);
    return el('tr', heading, Object.keys(FAMILIES).map((family) => matrixCell(name, scenario, entry, family, footnote)));
  };
  const notes = el('ol.notes');
  const listReasons = () => notes.replaceChildren(...reasons.map((reason) => el('li', `Not measured: ${reason}.`)));
  for (const [scenario, entries] of outline) {
    const own = entries.filter((entry) => rowsOf(name, entry).length);
    if (!own.length || !rowsOf(name, scenario).length) {
      body.append(...own.map((entry) => line(entry, entry)));
      continue;
    }
    let members;
    const toggle = (event) => {
      members ??= own.map((entry) => fill(line(entry, entry), { class: 'member', hidden: '' }, []));
      event.target.closest('tr').after(...members);
      members.forEach((member) => (member.hidden = !member.hidden));
      event.target.setAttribute('aria-pressed', !members[0].hidden);
      listReasons();
    };
    body.append(line(scenario, own[0], own[0] !== scenario && el('button.chip', { click: toggle }, plural(own.length, 'part'))));
  }
  listReasons();
  const facts = about && [about.parameters && `${number(about.parameters)} parameters`, about.server ? `served as ${about.server.model}` : about.dtype, about.chat ? 'chat template' : 'no chat template'];
  const header = el('thead', el('tr', ['scenario', ...Object.keys(FAMILIES)].map((text) => el('th', { scope: 'col' }, text))));
  return el('div.card',
    el('h3', named(name)), el('small', facts ? facts.filter(Boolean).join(' · ') : 'outputs made elsewhere'),
    el('table.matrix', header, body), notes,
    caveats.length > 0 && el('p', el('small', el('a', { href: '#conditions' }, plural(caveats.length, 'caveat')), ' on these figures.')));
}

function winRates() {
  const families = Object.keys(FAMILIES).filter((family) => data.winRates.some((rate) => rate.family === family));
  const cell = (model, family) => {
    const rate = data.winRates.find((one) => one.model === model && one.family === family);
    return rate ? [rate.mean_win_rate.toFixed(2), el('small', ` over ${rate.scenarios}`), track(0, rate.mean_win_rate, null, colour(model))] : '–';
  };
  return families.length > 0 && el('div.card',
    el('h3', 'Win rates'),
    el('small', 'The share of the other models that each beats, over the scenarios that they share. It ignores margins.'),
    table(['model', ...families], data.models.map(({ name }) => [named(name), ...families.map((family) => cell(name, family))])));
}

function matrixSection() {
  const missing = data.notRun.map(({ entry, reason, failed }) => el('li', el(failed ? 'b.bad' : 'b', entry), ` ${failed ? 'failed' : 'was not run'}: ${reason}`));
  return data.models.length > 0 && [
    el('p.lead', 'Each cell is a value and its 95% interval, and its arrow points the better way. “Chance” is what a model with no such ',
      'fault would score. There is no overall score.', data.showsInstances && ' Choose a cell to see its instances.'),
    el('dl.families', Object.entries(FAMILIES).map(([name, meaning]) => el('div', el('dt', name), el('dd', meaning)))),
    missing.length > 0 && el('div.card', el('h3', 'Left out of the latest command'), el('ul.notes', missing)),
    data.models.map(matrixOf),
    winRates(),
  ];
}
