/** The functions of `src/native.rs`, and the hooks that it calls. */
interface Native {
  readText(part: number): string;
  readBytes(part: number): Bytes;
  addText(text: string): number;
  addBytes(bytes: Uint8Array): number;
  open(name: string): number | undefined;
  log(level: number, text: string): void;
  encode(text: string): Bytes;
  decode(bytes: Uint8Array): string;
  isUtf8(bytes: Uint8Array): boolean;
  setNow(ms: number): void;
  seed(part: number): void;
  random(): number;
  randomBytes(count: number): Bytes;
  takeHasLooked(): boolean;
  runJobs(): void;
  evaluate<T>(name: string, source: string): T;
  /** Parses a module and all that it imports. */
  parse(name: string, source: string): void;

  turn(): void;
  wellFormed(text: string): string;
  resolve(importer: string, specifier: string): string;
  source(name: string): string;
  rejected(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;
}

export type Bytes = Uint8Array<ArrayBuffer>;

export const native: Native = Reflect.get(globalThis, "native");
Reflect.deleteProperty(globalThis, "native");
