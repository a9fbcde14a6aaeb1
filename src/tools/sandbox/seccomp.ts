// A filter of system calls, for what namespaces leave open: a Unix socket in a mounted folder, a socket to the
// hypervisor, and the kernel's keyrings. It is classic BPF, as seccomp(2) describes it.
import { constants } from "node:os"

/** From <linux/audit.h> and each architecture's table of system calls. */
const ARCHITECTURES: Partial<Record<NodeJS.Architecture, Record<"id" | "socket" | "pair" | "addKey", number>>> = {
  x64: { id: 0xc000003e, socket: 41, pair: 53, addKey: 248 },
  arm64: { id: 0xc00000b7, socket: 198, pair: 199, addKey: 217 },
}
/** A ring can open a socket with no call of `socket`. */
const IO_URING_SETUP = 425
/** Calls from here on are those of x32, which has numbers of its own for everything. */
const X32 = 0x40000000
const [AF_INET, AF_INET6, AF_NETLINK] = [2, 10, 16]
/** A pair of datagram sockets could be aimed at another address. A pair of these kinds cannot. */
const [SOCK_STREAM, SOCK_SEQPACKET] = [1, 5]
/** Offsets in `struct seccomp_data`. */
const [CALL, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT] = [0, 4, 16, 24]

type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, operand: number]

const load = (offset: number): Instruction => [0x20, 0, 0, offset]
const keepBits = (mask: number): Instruction => [0x54, 0, 0, mask]
const ifEqual = (value: number, ...then: Instruction[]): Instruction[] => [[0x15, 0, then.length, value], ...then]
const ifAtLeast = (value: number, then: Instruction): Instruction[] => [[0x35, 0, 1, value], then]
const fail = (errno: number): Instruction => [0x06, 0, 0, 0x50000 | errno]
const ALLOW: Instruction = [0x06, 0, 0, 0x7fff0000]
const ABSENT = fail(constants.errno.ENOSYS)

const allowOnly = (...values: number[]): Instruction[] => [
  ...values.flatMap((value) => ifEqual(value, ALLOW)),
  fail(constants.errno.EPERM),
]

export function seccompFilter(): Uint8Array {
  const calls = ARCHITECTURES[process.arch]
  if (!calls) throw new Error(`it runs on x64 and arm64, and this is ${process.arch}`)
  const [requestKey, keyctl] = [calls.addKey + 1, calls.addKey + 2]
  const program = [
    load(ARCHITECTURE),
    ...ifEqual(
      calls.id,
      load(CALL),
      ...ifAtLeast(X32, ABSENT),
      ...[IO_URING_SETUP, calls.addKey, requestKey, keyctl].flatMap((call) => ifEqual(call, ABSENT)),
      ...ifEqual(calls.socket, load(FIRST_ARGUMENT), ...allowOnly(AF_INET, AF_INET6, AF_NETLINK)),
      ...ifEqual(calls.pair, load(SECOND_ARGUMENT), keepBits(0xf), ...allowOnly(SOCK_STREAM, SOCK_SEQPACKET)),
      ALLOW,
    ),
    ABSENT,
  ]
  const bytes = Buffer.alloc(8 * program.length)
  for (const [at, [code, skipIfTrue, skipIfFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * at)
    bytes.set([skipIfTrue, skipIfFalse], 8 * at + 2)
    bytes.writeUInt32LE(operand, 8 * at + 4)
  }
  return bytes
}
