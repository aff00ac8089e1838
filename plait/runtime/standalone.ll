; What executable.py does around a call, for an object file that runs without Python.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @malloc(i64)

@setup.lock = internal global i64 0
@setup.done = internal global i64 0

; Runs an export in an arena of its own. Gives 0, the code of a failed check, or -1 for no memory.
; The frame's blocks stay, since results may be in them.
define i32 @plait_run(ptr %frame, ptr %function, i64 %arena_bytes) {
entry:
  %block = call ptr @plait_obtain(i64 %arena_bytes)
  %granted = icmp ne ptr %block, null
  br i1 %granted, label %run, label %refuse
run:
  %arena = getelementptr i8, ptr %block, i64 64
  %arena.at = getelementptr %frame, ptr %frame, i32 0, i32 3
  store ptr %arena, ptr %arena.at
  call void %function(ptr %frame)
  call void @plait_retire(ptr %block)
  %failure = load i64, ptr %frame
  %status = trunc i64 %failure to i32
  ret i32 %status
refuse:
  ret i32 -1
}

; Starts the workers and runs the initialiser, which may be null, unless that has been done.
define i32 @plait_set_up(i64 %workers, ptr %initializer, i64 %arena_bytes) {
entry:
  %frame = alloca %frame
  %seen = load atomic i64, ptr @setup.done acquire, align 8
  %ready = icmp ne i64 %seen, 0
  br i1 %ready, label %done, label %wait
wait:
  call void @lock(ptr @setup.lock)
  %now = load atomic i64, ptr @setup.done acquire, align 8
  %beaten = icmp ne i64 %now, 0
  br i1 %beaten, label %release, label %start
start:
  call void @plait_start_workers(i64 %workers)
  %none = icmp eq ptr %initializer, null
  br i1 %none, label %finish, label %initialize
initialize:
  store %frame zeroinitializer, ptr %frame
  %outcome = call i32 @plait_run(ptr %frame, ptr %initializer, i64 %arena_bytes)
  call void @plait_free_all(ptr %frame)
  %fine = icmp eq i32 %outcome, 0
  br i1 %fine, label %finish, label %release
finish:
  store atomic i64 1, ptr @setup.done release, align 8
  br label %release
release:
  %status = phi i32 [ 0, %wait ], [ %outcome, %initialize ], [ 0, %finish ]
  call void @unlock(ptr @setup.lock)
  ret i32 %status
done:
  ret i32 0
}

; A copy that the caller frees, or null.
define ptr @plait_duplicate(ptr %data, i64 %bytes) {
entry:
  %room = or i64 %bytes, 1
  %copy = call ptr @malloc(i64 %room)
  %granted = icmp ne ptr %copy, null
  br i1 %granted, label %fill, label %done
fill:
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %data, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %copy
}
