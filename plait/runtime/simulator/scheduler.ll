; Runs the blocks of a launch one at a time. Each thread runs until it ends or has to wait.
; native.py mirrors the types and the numbers here, and joins this file to shadow.ll.

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare void @llvm.coro.resume(ptr)

; The clock ticks when a block starts and when it passes a barrier. `now` is a stamp (see shadow.ll)
; of the running thread, and `phase` and `began` are the first stamps of this tick and of the block.
;                0    1      2      3       4      5        6      7        8       9       10
;                now, phase, began, kernel, words, threads, count, running, shared, frames, print,
%launch = type { i64, i64,   i64,   ptr,    ptr,   ptr,     i64,   ptr,     ptr,    ptr,    ptr,
;                11     12    13       14      15           16       17     18           19
;                fault, site, element, detail, jump buffer, execute, trace, trace's end, trips
                 i64,   i64,  i64,     i64,    [64 x i64],  ptr,     ptr,   ptr,         i64 }

; A state is 0 (new), 1 (ready), 2 (ended), 3 (at a barrier), 4 (at a shuffle) or 5 (at a PTX
; instruction). A thread that waits adds its site << 8, and a shuffle's width << 32, so those that
; wait together have one state.
;                0               1      2      3       4     5
;                number and ids, state, frame, source, slot, size
%thread = type { [4 x i64],      i64,   ptr,   i64,    ptr,  i64 }

; The shadow of some memory.
;                0      1      2                3            4      5
;                start, cells, log2 of granule, cell's size, floor, whether it starts unwritten
%region = type { i64,   ptr,   i64,             i64,         i64,   i64 }

; The faults are 1 (race), 2 (unwritten), 3 (out of bounds), 4 (misaligned), 5 (failed check),
; 6 (divergence), 7 (no memory), 8 (an instruction's) and 9 (the trace is full). Threads own nothing,
; so a fault can jump out past them.
define internal void @fault(ptr %launch, i64 %fault, i64 %site, i64 %element, i64 %detail)
    cold noinline noreturn {
  %fault.at = getelementptr %launch, ptr %launch, i32 0, i32 11
  %site.at = getelementptr %launch, ptr %launch, i32 0, i32 12
  %element.at = getelementptr %launch, ptr %launch, i32 0, i32 13
  %detail.at = getelementptr %launch, ptr %launch, i32 0, i32 14
  %jump = getelementptr %launch, ptr %launch, i32 0, i32 15
  store i64 %fault, ptr %fault.at
  store i64 %site, ptr %site.at
  store i64 %element, ptr %element.at
  store i64 %detail, ptr %detail.at
  call void @_longjmp(ptr %jump, i32 1)
  unreachable
}

define internal ptr @thread_at(ptr %launch, i64 %number) {
  %threads.at = getelementptr %launch, ptr %launch, i32 0, i32 5
  %threads = load ptr, ptr %threads.at
  %thread = getelementptr %thread, ptr %threads, i64 %number
  ret ptr %thread
}

define internal ptr @state_of(ptr %thread) {
  %state.at = getelementptr %thread, ptr %thread, i32 0, i32 1
  ret ptr %state.at
}

define internal i64 @state_at(ptr %launch, i64 %number) {
  %thread = call ptr @thread_at(ptr %launch, i64 %number)
  %state.at = call ptr @state_of(ptr %thread)
  %state = load i64, ptr %state.at
  ret i64 %state
}

define internal ptr @running(ptr %launch) {
  %running.at = getelementptr %launch, ptr %launch, i32 0, i32 7
  %thread = load ptr, ptr %running.at
  ret ptr %thread
}

define internal i64 @thread_count(ptr %launch) {
  %count.at = getelementptr %launch, ptr %launch, i32 0, i32 6
  %count = load i64, ptr %count.at
  ret i64 %count
}

; ---- What kernels call -------------------------------------------------------------------------

define void @plait_fail(ptr %launch, i64 %site) {
  call void @fault(ptr %launch, i64 5, i64 %site, i64 0, i64 0)
  unreachable
}

define void @plait_print(ptr %launch, i64 %site, ptr %words) {
  %print.at = getelementptr %launch, ptr %launch, i32 0, i32 10
  %print = load ptr, ptr %print.at
  call void %print(i64 %site, ptr %words)
  ret void
}

; The launch's first thread makes the frames of a whole block, and every block uses the same ones.
define ptr @plait_frame(ptr %launch, i64 %size, i64 %alignment) {
entry:
  %spare = sub i64 %alignment, 1
  %last = sub i64 %size, 1
  %rounded = or i64 %last, %spare
  %stride = add i64 %rounded, 1
  %frames.at = getelementptr %launch, ptr %launch, i32 0, i32 9
  %known = load ptr, ptr %frames.at
  %first = icmp eq ptr %known, null
  br i1 %first, label %allocate, label %place
allocate:
  %count = call i64 @thread_count(ptr %launch)
  %total = mul i64 %count, %stride
  %fresh = call ptr @aligned_alloc(i64 %alignment, i64 %total)
  store ptr %fresh, ptr %frames.at
  %refused = icmp eq ptr %fresh, null
  br i1 %refused, label %exhausted, label %place
exhausted:
  call void @fault(ptr %launch, i64 7, i64 0, i64 0, i64 %total)
  unreachable
place:
  %frames = phi ptr [ %known, %entry ], [ %fresh, %allocate ]
  %thread = call ptr @running(ptr %launch)
  %number = load i64, ptr %thread
  %offset = mul i64 %number, %stride
  %frame = getelementptr i8, ptr %frames, i64 %offset
  %frame.at = getelementptr %thread, ptr %thread, i32 0, i32 2
  store ptr %frame, ptr %frame.at
  ret ptr %frame
}

define void @plait_barrier(ptr %launch, i64 %site) {
  %thread = call ptr @running(ptr %launch)
  %state.at = call ptr @state_of(ptr %thread)
  %where = shl i64 %site, 8
  %state = or i64 %where, 3
  store i64 %state, ptr %state.at
  ret void
}

define void @plait_instruction(ptr %launch, i64 %site, ptr %slot) {
  %thread = call ptr @running(ptr %launch)
  %state.at = call ptr @state_of(ptr %thread)
  %slot.at = getelementptr %thread, ptr %thread, i32 0, i32 4
  store ptr %slot, ptr %slot.at
  %where = shl i64 %site, 8
  %state = or i64 %where, 5
  store i64 %state, ptr %state.at
  ret void
}

; A shuffle names the first `width` lanes. Any other lane does not wait.
define void @plait_shuffle(ptr %launch, i64 %site, i64 %width, i64 %source, ptr %slot, i64 %size) {
  %thread = call ptr @running(ptr %launch)
  %state.at = call ptr @state_of(ptr %thread)
  %source.at = getelementptr %thread, ptr %thread, i32 0, i32 3
  %slot.at = getelementptr %thread, ptr %thread, i32 0, i32 4
  %size.at = getelementptr %thread, ptr %thread, i32 0, i32 5
  store i64 %source, ptr %source.at
  store ptr %slot, ptr %slot.at
  store i64 %size, ptr %size.at
  %received = getelementptr i8, ptr %slot, i64 %size
  call void @llvm.memset.p0.i64(ptr %received, i8 -1, i64 %size, i1 false)
  %number = load i64, ptr %thread
  %lane = and i64 %number, 31
  %named = icmp ult i64 %lane, %width
  %where = shl i64 %site, 8
  %wide = shl i64 %width, 32
  %which = or i64 %where, %wide
  %waiting = or i64 %which, 4
  %state = select i1 %named, i64 %waiting, i64 1
  store i64 %state, ptr %state.at
  ret void
}

; ---- Threads, warps and blocks -----------------------------------------------------------------

; Runs each of these threads that can run. One that does not say that it waits has ended.
define internal void @advance(ptr %launch, i64 %first, i64 %end) {
entry:
  %phase.at = getelementptr %launch, ptr %launch, i32 0, i32 1
  %kernel.at = getelementptr %launch, ptr %launch, i32 0, i32 3
  %words.at = getelementptr %launch, ptr %launch, i32 0, i32 4
  %running.at = getelementptr %launch, ptr %launch, i32 0, i32 7
  %phase = load i64, ptr %phase.at
  %kernel = load ptr, ptr %kernel.at
  %words = load ptr, ptr %words.at
  br label %test
test:
  %number = phi i64 [ %first, %entry ], [ %following, %next ]
  %more = icmp ult i64 %number, %end
  br i1 %more, label %look, label %done
look:
  %thread = call ptr @thread_at(ptr %launch, i64 %number)
  %state.at = call ptr @state_of(ptr %thread)
  %state = load i64, ptr %state.at
  %can = icmp ult i64 %state, 2
  br i1 %can, label %run, label %next
run:
  %who = shl i64 %number, 16
  %now = or i64 %phase, %who
  store i64 %now, ptr %launch
  store ptr %thread, ptr %running.at
  store i64 2, ptr %state.at
  %new = icmp eq i64 %state, 0
  br i1 %new, label %start, label %resume
start:
  call void %kernel(ptr %launch, ptr %thread, ptr %words)
  br label %next
resume:
  %frame.at = getelementptr %thread, ptr %thread, i32 0, i32 2
  %frame = load ptr, ptr %frame.at
  call void @llvm.coro.resume(ptr %frame)
  br label %next
next:
  %following = add i64 %number, 1
  br label %test
done:
  ret void
}

; How many of these threads are in the state.
define internal i64 @count_in(ptr %launch, i64 %first, i64 %end, i64 %wanted) {
entry:
  br label %look
look:
  %number = phi i64 [ %first, %entry ], [ %following, %look ]
  %count = phi i64 [ 0, %entry ], [ %counted, %look ]
  %state = call i64 @state_at(ptr %launch, i64 %number)
  %same = icmp eq i64 %state, %wanted
  %one = zext i1 %same to i64
  %counted = add i64 %count, %one
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %look, label %done
done:
  ret i64 %counted
}

define internal void @put_in(ptr %launch, i64 %first, i64 %end, i64 %state) {
entry:
  br label %put
put:
  %number = phi i64 [ %first, %entry ], [ %following, %put ]
  %thread = call ptr @thread_at(ptr %launch, i64 %number)
  %state.at = call ptr @state_of(ptr %thread)
  store i64 %state, ptr %state.at
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %put, label %done
done:
  ret void
}

; Gives each lane what its source offers. The poison stays where the source is not among them.
define internal void @exchange(ptr %launch, i64 %first, i64 %end) {
entry:
  br label %lane
lane:
  %number = phi i64 [ %first, %entry ], [ %following, %next ]
  %thread = call ptr @thread_at(ptr %launch, i64 %number)
  %source.at = getelementptr %thread, ptr %thread, i32 0, i32 3
  %source = load i64, ptr %source.at
  %lanes = sub i64 %end, %first
  %present = icmp ult i64 %source, %lanes
  br i1 %present, label %copy, label %next
copy:
  %giver.number = add i64 %first, %source
  %giver = call ptr @thread_at(ptr %launch, i64 %giver.number)
  %offered.at = getelementptr %thread, ptr %giver, i32 0, i32 4
  %slot.at = getelementptr %thread, ptr %thread, i32 0, i32 4
  %size.at = getelementptr %thread, ptr %thread, i32 0, i32 5
  %offered = load ptr, ptr %offered.at
  %slot = load ptr, ptr %slot.at
  %size = load i64, ptr %size.at
  %received = getelementptr i8, ptr %slot, i64 %size
  call void @llvm.memcpy.p0.p0.i64(ptr %received, ptr %offered, i64 %size, i1 false)
  br label %next
next:
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %lane, label %done
done:
  ret void
}

; Runs a warp until only the rest of the block could release any of its lanes. Every shuffle names
; the first lane, so only the one at which that waits can be complete.
define internal void @run_warp(ptr %launch, i64 %first, i64 %end) {
entry:
  br label %run
run:
  call void @advance(ptr %launch, i64 %first, i64 %end)
  %state = call i64 @state_at(ptr %launch, i64 %first)
  %kind = and i64 %state, 255
  %shuffles = icmp eq i64 %kind, 4
  br i1 %shuffles, label %gather, label %others
gather:
  %width = lshr i64 %state, 32
  %past = add i64 %first, %width
  %named.end = call i64 @llvm.umin.i64(i64 %past, i64 %end)
  %named = sub i64 %named.end, %first
  %arrived = call i64 @count_in(ptr %launch, i64 %first, i64 %named.end, i64 %state)
  %complete = icmp eq i64 %arrived, %named
  br i1 %complete, label %release, label %others
release:
  call void @exchange(ptr %launch, i64 %first, i64 %named.end)
  call void @put_in(ptr %launch, i64 %first, i64 %named.end, i64 1)
  br label %run
others:
  %ready = call i64 @count_in(ptr %launch, i64 %first, i64 %end, i64 1)
  %idle = icmp eq i64 %ready, 0
  br i1 %idle, label %done, label %run
done:
  ret void
}

define internal i64 @tick(ptr %launch) {
  %phase.at = getelementptr %launch, ptr %launch, i32 0, i32 1
  %last = load i64, ptr %phase.at
  %phase = add i64 %last, u0x4000000
  store i64 %phase, ptr %phase.at
  ret i64 %phase
}

define internal void @run_block(ptr %launch, ptr %record) {
entry:
  %count = call i64 @thread_count(ptr %launch)
  %began = call i64 @tick(ptr %launch)
  %began.at = getelementptr %launch, ptr %launch, i32 0, i32 2
  %shared.at = getelementptr %launch, ptr %launch, i32 0, i32 8
  %shared = load ptr, ptr %shared.at
  %floor.at = getelementptr %region, ptr %shared, i32 0, i32 4
  store i64 %began, ptr %began.at
  store i64 %began, ptr %floor.at
  store i64 %began, ptr %record
  call void @put_in(ptr %launch, i64 0, i64 %count, i64 0)
  br label %warp
warp:
  %first = phi i64 [ 0, %entry ], [ %past, %warp ], [ 0, %release ], [ 0, %execute ]
  %past = add i64 %first, 32
  %end = call i64 @llvm.umin.i64(i64 %past, i64 %count)
  call void @run_warp(ptr %launch, i64 %first, i64 %end)
  %more = icmp ult i64 %past, %count
  br i1 %more, label %warp, label %stopped
stopped:
  %execute.at = getelementptr %launch, ptr %launch, i32 0, i32 16
  %instructions = load ptr, ptr %execute.at
  %none = icmp eq ptr %instructions, null
  br i1 %none, label %meet, label %execute
execute:
  ; Python runs the instructions for the whole block, and says whether any thread can go on.
  %outcome = call i64 %instructions()
  switch i64 %outcome, label %faulty [ i64 0, label %meet  i64 1, label %warp ]
faulty:
  call void @fault(ptr %launch, i64 8, i64 0, i64 0, i64 0)
  unreachable
meet:
  %state = call i64 @state_at(ptr %launch, i64 0)
  %alike = call i64 @count_in(ptr %launch, i64 0, i64 %count, i64 %state)
  %all = icmp eq i64 %alike, %count
  %kind = and i64 %state, 255
  %agreed = select i1 %all, i64 %kind, i64 0
  switch i64 %agreed, label %divergent [ i64 2, label %done  i64 3, label %release ]
release:
  call i64 @tick(ptr %launch)
  call void @put_in(ptr %launch, i64 0, i64 %count, i64 1)
  br label %warp
divergent:
  call void @fault(ptr %launch, i64 6, i64 0, i64 0, i64 0)
  unreachable
done:
  ret void
}

; Moves the block id on, x first. The grid's size is six words after it.
define internal void @next_block(ptr %launch) {
entry:
  %words.at = getelementptr %launch, ptr %launch, i32 0, i32 4
  %words = load ptr, ptr %words.at
  br label %axis
axis:
  %n = phi i64 [ 0, %entry ], [ %following, %axis ]
  %id.at = getelementptr i64, ptr %words, i64 %n
  %size.at = getelementptr i64, ptr %id.at, i64 6
  %id = load i64, ptr %id.at
  %size = load i64, ptr %size.at
  %moved = add i64 %id, 1
  %wraps = icmp eq i64 %moved, %size
  %kept = select i1 %wraps, i64 0, i64 %moved
  store i64 %kept, ptr %id.at
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, 3
  %carries = and i1 %wraps, %more
  br i1 %carries, label %axis, label %done
done:
  ret void
}

; ---- What Python calls -------------------------------------------------------------------------

; Runs the next `count` blocks, or up to a fault, and records the first stamp of each.
define void @plait_run_blocks(ptr %launch, ptr %records, i64 %count) {
entry:
  %jump = getelementptr %launch, ptr %launch, i32 0, i32 15
  %jumped = call i32 @_setjmp(ptr %jump)
  %direct = icmp eq i32 %jumped, 0
  br i1 %direct, label %block, label %done
block:
  %n = phi i64 [ 0, %entry ], [ %following, %block ]
  %record = getelementptr i64, ptr %records, i64 %n
  call void @run_block(ptr %launch, ptr %record) noinline
  call void @next_block(ptr %launch)
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %block, label %done
done:
  ret void
}

; After a fault, runs the block's later threads up to their next wait, or up to another fault.
define void @plait_run_later_threads(ptr %launch) {
entry:
  %jump = getelementptr %launch, ptr %launch, i32 0, i32 15
  %jumped = call i32 @_setjmp(ptr %jump)
  %direct = icmp eq i32 %jumped, 0
  br i1 %direct, label %run, label %done
run:
  %thread = call ptr @running(ptr %launch)
  %number = load i64, ptr %thread
  %count = call i64 @thread_count(ptr %launch)
  call void @advance(ptr %launch, i64 %number, i64 %count) noinline
  br label %done
done:
  ret void
}

define void @plait_free_frames(ptr %launch) {
  %frames.at = getelementptr %launch, ptr %launch, i32 0, i32 9
  %frames = load ptr, ptr %frames.at
  call void @free(ptr %frames)
  ret void
}
