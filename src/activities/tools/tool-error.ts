/** A mistake that the model can mend. The message is the call's result. */
export class ToolError extends Error {}
