/** Checks what a worker in this folder would use. No provider and no MCP server is contacted. */
import { detectSandbox, openSandbox } from '../../sandbox/open-sandbox.js';
import { readBlob } from '../../store/blobs.js';
import { openStore } from '../../store/open-store.js';
import type { LoadedConfig } from '../../worker/config/load-config.js';
import { plural } from '../output/layout.js';
import { ifAny, ok, skipped, type Verdict } from './check.js';

/** Always the same, so that a store keeps one such blob however often it is checked. */
const PROBE = Buffer.from('Written by `delegate doctor`, to check this store.\n');

export function checkConfiguration({ agents, warnings, missing, file }: LoadedConfig): Verdict {
  const others = warnings.filter((warning) => !missing.includes(warning));
  return ifAny('warning', others) ?? ok(`${plural(agents.length, 'agent')}, from ${file ?? 'this folder'}.`);
}

export function checkKeys({ agents, missing, providers }: LoadedConfig): Verdict {
  if (agents.length === 0) return skipped('No agent is defined here.');
  const used = [...new Set(agents.map(({ provider }) => provider))].filter(Boolean);
  // A key that only some agent files need does not stop a worker, so it is a warning.
  const needs = used.flatMap((name) => {
    const entry = providers.get(name);
    return entry && 'needs' in entry ? [entry.needs] : [];
  });
  return (
    ifAny('problem', missing) ??
    ifAny('warning', needs) ??
    ok(`Configured: ${used.join(', ')}. Add --probe to call the models.`)
  );
}

export async function checkStore({ store: location }: LoadedConfig): Promise<Verdict> {
  const store = openStore(location);
  try {
    // A read checks the content against its hash.
    await readBlob(store, (await store.put(PROBE)).sha256);
    return ok(`Wrote to ${location}, and read it back.`);
  } finally {
    store.close();
  }
}

/** A sandbox is optional, so a machine that can run none has a problem only if one is configured. */
export async function checkSandbox({ sandbox }: LoadedConfig): Promise<Verdict> {
  if (sandbox) {
    await openSandbox(sandbox);
    return ok(`${'open' in sandbox ? 'Your own sandbox' : sandbox.kind} passed its probe.`);
  }
  const { kind, problems } = await detectSandbox({ install: false });
  const advice = kind
    ? `This machine can run \`sandbox: { kind: '${kind}' }\`.`
    : 'This machine cannot run a built-in sandbox.';
  return {
    status: 'ok',
    messages: [`No sandbox is configured, so there is no Bash. ${advice}`, ...problems],
  };
}
