import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { startServer } from '../../src/server/embedded-server.js';

declare module 'vitest' {
  export interface ProvidedContext {
    temporalAddress: string;
    temporalUiUrl: string;
  }
}

const OUTSIDE_WORLD =
  /^(TEMPORAL_(?!CLI_PATH$)|DELEGATE_|ANTHROPIC_|OPENAI_|GOOGLE_|GEMINI_|AI_GATEWAY_|AWS_|OTEL_)/;
const PROXY = /^(https?|no)_proxy$/i;

/** One server for the whole run. Tests keep apart by task queue and tenant. */
export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  // Test processes inherit this environment, so none can reach the developer's own provider or server.
  for (const name of Object.keys(process.env)) {
    if (OUTSIDE_WORLD.test(name) || PROXY.test(name)) delete process.env[name];
  }
  process.env.TEMPORAL_CONFIG_FILE = join(import.meta.dirname, 'no-such-profiles.toml');
  process.env.DELEGATE_LOG_LEVEL = 'off';
  // No test leaves the loopback interface, and every Node process would read these certificates as it starts.
  delete process.env.NODE_EXTRA_CA_CERTS;
  // The servers are written in Go, and trade memory for time with this.
  process.env.GOGC = '300';

  const server = await startServer();
  project.provide('temporalAddress', server.address);
  project.provide('temporalUiUrl', server.uiUrl!);
  return () => server.stop();
}
