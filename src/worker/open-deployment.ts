import type { Deployment, ExternalTool } from '../activities/deployment.js';
import { McpServer } from '../activities/tools/mcp/mcp-server.js';
import { matchesTool, toolPrefix } from '../activities/tools/mcp/names.js';
import { webFetchTool } from '../activities/tools/web-fetch.js';
import { WORKSPACE_TOOLS } from '../activities/tools/workspace-tools.js';
import type { ToolSpec } from '../core/agent.js';
import { openStore } from '../store/open-store.js';
import type { LoadedConfig } from './config/load-config.js';
import { modelInfoSource } from './model-info.js';
import { modelSource } from './providers.js';

/** Probes the sandbox, and starts the MCP servers that agents use. One that is down is told to `warn`, and tried again. */
export async function openDeployment(
  config: LoadedConfig,
  warn: (message: string) => void,
): Promise<Deployment> {
  const redact = (text: string): string => config.secrets.redact(text);
  const bash =
    config.sandbox && (await (await import('../activities/tools/bash.js')).openBash(config.sandbox, warn));
  const store = openStore(config.store);
  const webFetch = webFetchTool({
    allowHosts: config.allowHosts,
    resultBytes: config.limits.toolResultBytes,
  });
  const fixed = new Map<string, ExternalTool>([[webFetch.spec.name, webFetch], ...config.tools]);
  if (bash) fixed.set(bash.spec.name, bash);

  const listed = config.agents.flatMap(({ tools }) => tools);
  const servers = config.mcpServers.map((entry) => {
    const expected = listed.filter((name) => name.startsWith(toolPrefix(entry.name)));
    return new McpServer(entry, { expected, warn, redact });
  });
  await Promise.all(servers.map((server) => server.start()));

  function toolsOf(name: string): ToolSpec[] {
    const agent = config.agents.find((candidate) => candidate.name === name);
    if (!agent) return [];
    const external = [...fixed.values(), ...servers.flatMap((server) => server.tools)];
    const available = [...WORKSPACE_TOOLS, ...external.map(({ spec }) => spec)].filter(
      (spec) => !agent.disallowedTools.some((pattern) => matchesTool(pattern, spec.name)),
    );
    const chosen = agent.tools.flatMap((pattern) =>
      available.filter((spec) => matchesTool(pattern, spec.name)),
    );
    return [...new Set(chosen)];
  }

  return {
    agents: config.agents.map(({ tools, disallowedTools, ...definition }) => definition),
    limits: config.limits,
    archive: config.archive,
    storeRoot: store,
    store,
    toolsOf: (name) => Promise.resolve(toolsOf(name)),
    externalTool: async (name) =>
      fixed.get(name) ?? (await servers.find((server) => server.owns(name))?.tool(name)),
    model: modelSource(config.providers, config.secrets),
    modelInfo: modelInfoSource(config.modelInfo),
    redact,
    hideSecrets: (text) => config.secrets.hide(text),
    async close() {
      await Promise.all([bash?.close(), ...servers.map((server) => server.close())]);
      store.close();
    },
  };
}
