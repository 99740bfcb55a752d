import { type Command, Option } from 'commander';
import { tokensOf } from '../../core/usage.js';
import type { Check } from '../doctor/check.js';
import type { ProbeFlags } from '../doctor/probe-models.js';
import { EXIT } from '../exit.js';
import type { ConfigFlag, JsonFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, filled, jsonOption, positiveSeconds, temporalOptions } from '../flags.js';
import { usageLine } from '../output/format.js';
import { note, print, printJson, type Style } from '../output/terminal.js';

const STYLES: Record<Check['status'], Style> = {
  ok: 'green',
  warning: 'yellow',
  problem: 'red',
  skipped: 'dim',
};
const [STATUS_WIDTH, NAME_WIDTH] = [9, 15];

type DoctorFlags = ConfigFlag & JsonFlag & TemporalFlags & ProbeFlags & { probe?: boolean };

export function addDoctor(program: Command): void {
  addOptions(program.command('doctor'), [
    configOption(),
    jsonOption(),
    ...probeOptions(),
    ...temporalOptions(),
  ])
    .description(
      'say what is wrong with the configuration, server, workers, keys or store, and how to fix it',
    )
    .action(doctor);
}

function probeOptions(): Option[] {
  return [
    new Option('--probe', 'instead, call each agent’s model for real; this spends tokens'),
    new Option('--tenant <id>', 'the tenant to give to a provider’s factory')
      .default('default')
      .argParser(filled),
    new Option('--timeout <seconds>', 'the time for each probe').default(120).argParser(positiveSeconds),
  ].map((option) => option.helpGroup('Probing:'));
}

async function doctor(flags: DoctorFlags): Promise<void> {
  const checks = await (flags.probe ? probe(flags) : examineDeployment(flags));
  const ok = checks.every(({ status }) => status !== 'problem');
  if (!ok) process.exitCode = EXIT.failure;
  if (flags.json) printJson({ ok, checks });
}

async function examineDeployment(flags: DoctorFlags): Promise<Check[]> {
  const { examine } = await import('../doctor/examine.js');
  const checks = await examine(flags);
  if (!flags.json) checks.forEach(printCheck);
  return checks;
}

/** Models are called one at a time, because a local server may hold only one in memory. */
async function probe(flags: DoctorFlags): Promise<Check[]> {
  const { loadConfig } = await import('../../worker/config/load-config.js');
  const { probeModel, targetsOf } = await import('../doctor/probe-models.js');
  const config = await loadConfig({ file: flags.config, requireModel: false });
  const targets = targetsOf(config);
  note(`This spends tokens: it makes about ${4 * targets.length} short calls to the agents’ models.`);

  const checks = [];
  for (const target of targets) {
    const { agents } = target;
    const model = `${target.provider}/${target.model}`;
    if (!flags.json) print(`\n${model}, for ${agents.join(', ')}`, 'bold');
    for await (const check of probeModel(config, target, flags)) {
      checks.push({ ...check, model, agents });
      const repairs = check.repairs.map((repair) => `Repaired: ${repair}`);
      const usage = tokensOf(check.usage) > 0 ? [usageLine(check.usage)] : [];
      if (!flags.json) printCheck({ ...check, messages: [...check.messages, ...repairs, ...usage] });
    }
  }
  return checks;
}

function printCheck({ name, status, messages }: Check): void {
  const text = messages.join('\n').replaceAll('\n', `\n${' '.repeat(STATUS_WIDTH + NAME_WIDTH)}`);
  print(status.padEnd(STATUS_WIDTH) + name.padEnd(NAME_WIDTH) + text, STYLES[status]);
}
