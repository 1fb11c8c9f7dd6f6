// What is needed to cite a result, or to repeat it.

const CHECKED = { files: 'the source’s own files', records: 'real records in the source’s layout', columns: 'its documented columns only' };

function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false && value.length !== 0);
  return el('dl.facts', given.map(([name, value]) => [el('dt', name), el('dd', value)]));
}

function modelConditions({ name, about, weights, machine, versions, labels, commands, caveats }) {
  return el('div.card', el('h3', named(name)), facts([
    ['Weights', weights.map((hash) => el('div', el('code', `BLAKE3 ${hash}`)))],
    ['Revision', about?.revision && el('code', about.revision)],
    ['Precision', about?.dtype && `${about.dtype}, ${about.kernel} kernel`],
    ['Machine', machine],
    ['Version', `hepta ${versions.join(', ')}`],
    ['Labels', labels.join(', ')],
    ['To repeat', commands.map((command) => el('pre', command))],
    ['Caveats', caveats.map((caveat) => el('p', caveat))],
  ]));
}

function scenarioConditions({ entry, description, licence, citation, source, checked, runs }) {
  // Said once if all the models agree, and otherwise for each.
  const ofRuns = (describe, tag = 'div') => {
    const texts = runs.map(describe);
    return unique(texts).length > 1 ? texts.map((text, index) => [named(runs[index].model), el(tag, text)]) : texts[0] && el(tag, texts[0]);
  };
  const details = () => el('div', facts([
    ['About', description], ['Licence', licence], ['Cite', citation], ['Source', source],
    ['Loader tested on', CHECKED[checked]],
    ['Data (BLAKE3)', ofRuns((run) => run.files.map(([file, hash]) => `${hash} ${file}`).join('\n'), 'pre')],
    ['Method', ofRuns((run) => `${run.method}, ${plural(run.shots, 'shot')}, temperature ${run.temperature}, seed ${run.seed}`)],
    ['Prompt', ofRuns((run) => run.layout, 'pre')],
    ['Perturbations', ofRuns((run) => run.perturbations.join(', '))],
    ['Scorers', ofRuns((run) => run.scorers.join(', '))],
    ['Runs', runs.map((run) => el('div', named(run.model), ' ', el('code', run.run), ` ${run.date.slice(0, 16).replace('T', ' ')} UTC`))],
  ]));
  const figures = () => table(['model', 'metric', 'under', 'value', '95% interval', 'n'], runs.flatMap(({ model }) => rowsOf(model, entry).map((row) =>
    [model, `${row.metric} ${ARROWS[row.direction]}`, row.perturbation ?? row.group ?? '', row.reason ?? number(row.value), interval(row), row.n])));
  return el('details.scenario', el('summary', entry), details(), lazily(el('details.figures', el('summary', el('small', 'Every figure'))), figures));
}

const conditionsSection = () => data.models.length > 0 && [
  data.models.map(modelConditions),
  el('div.card', el('h3', 'Scenarios'), data.scenarios.map(scenarioConditions)),
];
