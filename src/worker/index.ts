export { toolContent } from '../activities/tools/media/tool-content.js';
export { defineConfig, defineTool } from './config/define.js';
export { createWorker } from './create-worker.js';

export type { ToolContext } from '../activities/deployment.js';
export type { Limits } from '../core/limits/limits.js';
export type { Sandbox, SandboxSession } from '../sandbox/sandbox.js';
export type { AgentConfig, Config, Quotas, ToolConfig } from './config/define.js';
export type { DelegateWorker, WorkerOptions } from './create-worker.js';
