/** The gRPC status codes that are told apart. Temporal's SDK does not export them. */
export const GRPC = {
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  unauthenticated: 16,
};
