import { resolve } from 'node:path';
import type { DataConverter } from '@temporalio/common';
import type { ExternalTool } from '../../activities/deployment.js';
import type { McpEntry } from '../../activities/tools/mcp/entry.js';
import type { ModelInfo } from '../../core/agent.js';
import { DelegateError } from '../../core/errors.js';
import { DEFAULT_LIMITS, type Limits } from '../../core/limits/limits.js';
import type { QuotaSource } from '../../core/stored/quota.js';
import type { Sandbox } from '../../sandbox/sandbox.js';
import type { SandboxSettings } from '../../sandbox/settings.js';
import { Secrets } from '../secrets.js';
import { readAgents } from './agent-sources.js';
import { readDataConverter } from './data-converter.js';
import type { Config, ServeConfig } from './define.js';
import type { Loading } from './loading.js';
import { readMcpServers } from './mcp-servers.js';
import { readModelInfo } from './model-info.js';
import { readModels } from './models.js';
import { readCeiling, readGrants } from './permissions.js';
import { checkFields, type Findings, placeIn } from './place.js';
import { type ProviderEntry, readProviders } from './provider-entries.js';
import { readQuotas } from './quotas.js';
import { type LoadedAgent, resolveAgents } from './resolve-agents.js';
import { readSandbox } from './sandbox-entry.js';
import { keepServeSecrets, readServe } from './serve-entry.js';
import { CONFIG, LIMITS } from './shapes.js';
import { readSource, type Source } from './source.js';
import { readStore } from './store-entry.js';
import { readTools } from './tool-entries.js';
import { builtInTools } from './tool-selection.js';

export interface LoadOptions {
  /** Used in place of any file. It gets no agents or MCP servers but those that it lists. */
  config?: Config | undefined;
  file?: string | undefined;
  cwd?: string | undefined;
  env?: NodeJS.ProcessEnv | undefined;
  /** When false, a missing model, key or variable is only a warning. */
  requireModel?: boolean | undefined;
}

/**
 * A validated configuration. Nothing in it has been started or connected to. It holds API keys, so never print it
 * whole.
 */
export interface LoadedConfig {
  agents: LoadedAgent[];
  warnings: string[];
  /** Those of the warnings that would stop a worker. Empty unless `requireModel` is false. */
  missing: string[];
  limits: Limits;
  quotas: QuotaSource | undefined;
  /** A folder's absolute path, or `s3://bucket/prefix`. */
  store: string;
  archive: boolean;
  file: string | undefined;
  providers: Map<string, ProviderEntry>;
  modelInfo: Map<string, ModelInfo>;
  tools: Map<string, ExternalTool>;
  /** Only those that some agent uses. */
  mcpServers: McpEntry[];
  allowHosts: string[];
  sandbox: SandboxSettings | Sandbox | undefined;
  secrets: Secrets;
  dataConverter: DataConverter | undefined;
}

/** Throws one DelegateError `invalid_argument` that lists every mistake, by file and field. */
export async function loadConfig(options: LoadOptions = {}): Promise<LoadedConfig> {
  const { source, loading, missing } = await begin(options);
  const { root, env, secrets, findings } = loading;
  const config = checkFields(CONFIG, source.value, root);
  const isObjectConfig = options.config !== undefined;
  keepServeSecrets(config.serve, env, secrets);

  const limits = { ...DEFAULT_LIMITS, ...checkFields(LIMITS, config.limits ?? {}, root.at('limits')) };
  const quotas = readQuotas(config.quotas, root.at('quotas'));
  const store = readStore(config, loading);
  const dataConverter = readDataConverter(config.dataConverter, loading.folder, root.at('dataConverter'));
  const providers = readProviders(config.providers ?? {}, root.at('providers'), env, secrets);
  const chooseModel = readModels(config, providers, root, env);
  const modelInfo = readModelInfo(config.modelInfo ?? {}, [...providers.keys()], root.at('modelInfo'));
  const sandbox = readSandbox(config.sandbox, source.file ? [store, source.file] : [store], loading);
  const builtIn = builtInTools(sandbox !== undefined);
  const tools = readTools(config.tools ?? {}, builtIn, root.at('tools'));
  const servers = await readMcpServers(config.mcpServers ?? (isObjectConfig ? {} : undefined), loading);
  const drafts = await readAgents(config.agents ?? (isObjectConfig ? [] : undefined), loading);

  const known = {
    builtIn,
    tools: [...builtIn, ...Object.keys(config.tools ?? {})],
    agents: drafts.map(({ name }) => name),
  };
  const grants = readGrants(config.grants ?? [], root.at('grants'), known);
  const ceiling = readCeiling(config.shareIn, root.at('shareIn'), limits);
  const agents = resolveAgents(drafts, { chooseModel, known, servers, limits, grants, ceiling }, loading);
  if (!agents.length) {
    findings.warnings.push('No agent is defined. Add a Markdown file to agents/, or run `delegate init`.');
  }

  failOnErrors(loading);
  return {
    agents,
    warnings: distinct(findings.warnings, secrets),
    missing: distinct(missing, secrets),
    limits,
    quotas,
    store,
    archive: config.archive ?? false,
    file: source.file,
    providers,
    modelInfo,
    tools,
    mcpServers: servers.used(),
    allowHosts: config.webFetch?.allowHosts ?? [],
    sandbox,
    secrets,
    dataConverter,
  };
}

/** What `delegate serve` needs of the configuration. It runs no agent, so it needs no model. */
export async function configuredServe(
  options: Pick<LoadOptions, 'config' | 'file' | 'cwd' | 'env'> = {},
): Promise<Required<ServeConfig> & { limits: Limits; redact: (text: string) => string }> {
  const { source, loading } = await begin(options);
  const { root, secrets } = loading;
  const config = checkFields(CONFIG, source.value, root);
  const limits = { ...DEFAULT_LIMITS, ...checkFields(LIMITS, config.limits ?? {}, root.at('limits')) };
  const serve = readServe(config.serve, loading);
  failOnErrors(loading);
  return { ...serve, limits, redact: (text) => secrets.redact(text) };
}

async function begin(options: LoadOptions): Promise<{ source: Source; loading: Loading; missing: string[] }> {
  const { config, file, env = process.env, requireModel = true } = options;
  const cwd = resolve(options.cwd ?? '.');
  const source =
    config === undefined
      ? await readSource(file, cwd, env)
      : { value: config, file: undefined, name: 'configuration', folder: cwd };
  const findings: Findings = { errors: [], warnings: [] };
  const missing: string[] = [];
  const loading: Loading = {
    cwd,
    folder: source.folder,
    env,
    secrets: new Secrets(env),
    findings,
    root: placeIn(source.name, findings),
    requireModel,
    reportMissing(message) {
      missing.push(message);
      (requireModel ? findings.errors : findings.warnings).push(message);
    },
  };
  return { source, loading, missing };
}

function failOnErrors({ findings, secrets }: Loading): void {
  const [first, ...others] = distinct(findings.errors, secrets);
  if (first === undefined) return;
  const list = [`The configuration has ${others.length + 1} mistakes:`, first, ...others].join('\n  - ');
  throw new DelegateError('invalid_argument', others.length ? list : first);
}

function distinct(messages: string[], secrets: Secrets): string[] {
  return [...new Set(messages)].map((message) => secrets.redact(message));
}
