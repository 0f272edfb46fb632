/** As much of a request as the endpoints need, from either host. */
export interface HttpRequest {
  method: string;
  url: string;
  body: AsyncIterable<Uint8Array> | null;
}

export interface HttpResponse {
  /** 200 unless given. */
  status?: number;
  headers?: Record<string, string>;
  body?: string;
  jsonBody?: unknown;
}
