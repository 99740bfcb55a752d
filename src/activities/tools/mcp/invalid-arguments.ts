export function invalidArguments(tool: string, violations: string[]): Error {
  return new Error(`Invalid arguments, so ${tool} was not run: ${violations.join('; ')}`);
}
