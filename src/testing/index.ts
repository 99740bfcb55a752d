export { scriptedModel } from './scripted-model.js';
export { createTestEnvironment } from './test-environment.js';

export type { ScriptedModel, ScriptedReply, ScriptedRequest } from './scripted-model.js';
export type { TestEnvironment, TestEnvironmentOptions } from './test-environment.js';
