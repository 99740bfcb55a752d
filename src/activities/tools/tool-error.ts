/** A mistake that the model can fix. The message is the call's result. */
export class ToolError extends Error {}
