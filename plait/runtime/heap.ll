; Memory for large results and for buffers of dynamic size. A block's data follows its header.

;                next block, the word that points to this block, bytes of data, padding to 64
%header = type { ptr,        ptr,                                i64,           [5 x i64] }

; ---- Spare blocks ------------------------------------------------------------------------------
;
; malloc gives large blocks back to the system, and each of their pages then faults again. So blocks
; of 64 KiB or more are kept when they are let go, the latest first, up to 256 MiB in all.

@spares = internal global ptr null
@spares.lock = internal global i64 0

define internal i64 @capacity(ptr %block) {
  %at = getelementptr %header, ptr %block, i32 0, i32 2
  %bytes = load i64, ptr %at
  ret i64 %bytes
}

; Takes the latest spare that has these bytes and at most half as many again. Null if none has.
define internal ptr @take_spare(i64 %bytes) {
entry:
  %slack = lshr i64 %bytes, 1
  call void @lock(ptr @spares.lock)
  br label %follow
follow:
  %word = phi ptr [ @spares, %entry ], [ %block, %compare ]
  %block = load ptr, ptr %word
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %compare
compare:
  %has = call i64 @capacity(ptr %block)
  %excess = sub i64 %has, %bytes
  %fits = icmp ule i64 %excess, %slack
  br i1 %fits, label %found, label %follow
found:
  call void @unlink(ptr %block)
  br label %done
done:
  call void @unlock(ptr @spares.lock)
  ret ptr %block
}

; A block with room for these bytes, or null.
define ptr @plait_obtain(i64 %bytes) {
entry:
  %block.at = alloca ptr
  %large = icmp uge i64 %bytes, 65536
  br i1 %large, label %reuse, label %request
reuse:
  %spare = call ptr @take_spare(i64 %bytes)
  %found = icmp ne ptr %spare, null
  br i1 %found, label %done, label %request
request:
  %total = add i64 %bytes, 64
  %huge = icmp uge i64 %total, 2097152
  %alignment = select i1 %huge, i64 2097152, i64 64
  %error = call i32 @posix_memalign(ptr %block.at, i64 %alignment, i64 %total)
  %granted = icmp eq i32 %error, 0
  br i1 %granted, label %fresh, label %done
fresh:
  %block = load ptr, ptr %block.at
  br i1 %huge, label %advise, label %record
advise:
  call void @prefer_huge_pages(ptr %block, i64 %total)
  br label %record
record:
  %capacity.at = getelementptr %header, ptr %block, i32 0, i32 2
  store i64 %bytes, ptr %capacity.at
  br label %done
done:
  %result = phi ptr [ %spare, %reuse ], [ null, %request ], [ %block, %record ]
  ret ptr %result
}

; Lets go of a block that is on no list.
define void @plait_retire(ptr %block) {
entry:
  %bytes = call i64 @capacity(ptr %block)
  %large = icmp uge i64 %bytes, 65536
  %bounded = icmp ule i64 %bytes, 268435456
  %worthwhile = and i1 %large, %bounded
  br i1 %worthwhile, label %keep, label %discard
discard:
  call void @free(ptr %block)
  ret void
keep:
  call void @lock(ptr @spares.lock)
  call void @push(ptr @spares, ptr %block)
  br label %follow
follow:
  %word = phi ptr [ %block, %keep ], [ %older, %weigh ], [ %word, %evict ]
  %kept = phi i64 [ %bytes, %keep ], [ %sum, %weigh ], [ %kept, %evict ]
  %older = load ptr, ptr %word
  %none = icmp eq ptr %older, null
  br i1 %none, label %done, label %weigh
weigh:
  %more = call i64 @capacity(ptr %older)
  %sum = add i64 %kept, %more
  %within = icmp ule i64 %sum, 268435456
  br i1 %within, label %follow, label %evict
evict:
  call void @unlink(ptr %older)
  call void @free(ptr %older)
  br label %follow
done:
  call void @unlock(ptr @spares.lock)
  ret void
}

; For the child of a fork. A thread that it lacks may have been half way through the list.
define void @plait_recover_spares() {
  %state = atomicrmw xchg ptr @spares.lock, i64 0 monotonic
  %sound = icmp eq i64 %state, 0
  %first = load ptr, ptr @spares
  %kept = select i1 %sound, ptr %first, ptr null
  store ptr %kept, ptr @spares
  ret void
}

; ---- A call's blocks ---------------------------------------------------------------------------
;
; They are on a list in its frame, so that a call that fails can free them all.

; Makes the word point to the block, which may be null, and the block point back.
define internal void @link(ptr %word, ptr %block) {
entry:
  store ptr %block, ptr %word
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %back
back:
  %back.at = getelementptr %header, ptr %block, i32 0, i32 1
  store ptr %word, ptr %back.at
  br label %done
done:
  ret void
}

define internal void @push(ptr %list, ptr %block) {
  %first = load ptr, ptr %list
  call void @link(ptr %block, ptr %first)
  call void @link(ptr %list, ptr %block)
  ret void
}

define internal void @unlink(ptr %block) {
  %back.at = getelementptr %header, ptr %block, i32 0, i32 1
  %word = load ptr, ptr %back.at
  %next = load ptr, ptr %block
  call void @link(ptr %word, ptr %next)
  ret void
}

define ptr @plait_allocate(ptr %frame, i64 %count, i64 %element_bytes) {
entry:
  ; This bound, 2^56, refuses negative counts and keeps the product from overflowing.
  %sane = icmp ult i64 %count, 72057594037927936
  br i1 %sane, label %request, label %refuse
request:
  %bytes = mul i64 %count, %element_bytes
  %block = call ptr @plait_obtain(i64 %bytes)
  %granted = icmp ne ptr %block, null
  br i1 %granted, label %record, label %refuse
record:
  %first.at = getelementptr %frame, ptr %frame, i32 0, i32 1
  %lock = getelementptr %frame, ptr %frame, i32 0, i32 2
  call void @lock(ptr %lock)
  call void @push(ptr %first.at, ptr %block)
  call void @unlock(ptr %lock)
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
refuse:
  ret ptr null
}

define void @plait_free(ptr %frame, ptr %data) {
  %block = getelementptr i8, ptr %data, i64 -64
  %lock = getelementptr %frame, ptr %frame, i32 0, i32 2
  call void @lock(ptr %lock)
  call void @unlink(ptr %block)
  call void @unlock(ptr %lock)
  call void @plait_retire(ptr %block)
  ret void
}

; After a call: takes the data's block off the list and returns it, or null if it is not there.
define ptr @plait_detach(ptr %frame, ptr %data) {
entry:
  %wanted = getelementptr i8, ptr %data, i64 -64
  %first.at = getelementptr %frame, ptr %frame, i32 0, i32 1
  br label %follow
follow:
  %word = phi ptr [ %first.at, %entry ], [ %block, %compare ]
  %block = load ptr, ptr %word
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %compare
compare:
  %same = icmp eq ptr %block, %wanted
  br i1 %same, label %found, label %follow
found:
  call void @unlink(ptr %block)
  br label %done
done:
  ret ptr %block
}

; After a call: frees every block that is still on the list.
define void @plait_free_all(ptr %frame) {
entry:
  %first.at = getelementptr %frame, ptr %frame, i32 0, i32 1
  br label %test
test:
  %block = load ptr, ptr %first.at
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %release
release:
  call void @unlink(ptr %block)
  call void @plait_retire(ptr %block)
  br label %test
done:
  ret void
}
