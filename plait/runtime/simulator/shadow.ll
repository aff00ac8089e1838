; Checks each access: its bounds, its alignment, and its order with earlier ones.
;
; A stamp is tick << 26 | thread << 16 | site. Two accesses are ordered if one thread makes both, or
; if one block makes them at different ticks. Each granule of memory has a cell of stamps:
;
;     the last write | two reads | two atomic updates (if the region has any)
;
; Of two threads' reads, a later write is unordered with at least one, so a third adds nothing. That
; makes the verdict the same in whatever order the threads run.
;
; Stamps below a region's floor are left over, from an earlier launch or from another block's shared
; memory, so nothing is ever cleared. Memory that cannot race has no region: that which is private,
; and that which the launch only reads.
;
; An asynchronous access that has not been waited for has the top bit of its stamp set, and is
; ordered with nothing. stamps.py follows the same rules, for the accesses of PTX instructions.

define internal i1 @is_in_flight(i64 %stamp, i64 %floor) alwaysinline {
  %plain = xor i64 %stamp, u0x8000000000000000
  %flying = icmp sge i64 %plain, %floor
  ret i1 %flying
}

; Whether the stamp is that of another thread at this tick.
define internal i1 @is_concurrent(i64 %stamp, i64 %now) alwaysinline {
  %difference = xor i64 %stamp, %now
  %moved = sub i64 %difference, u0x10000
  %concurrent = icmp ult i64 %moved, u0x3FF0000
  ret i1 %concurrent
}

define internal i1 @is_of_earlier_block(i64 %stamp, i64 %floor, i64 %began) alwaysinline {
  %age = sub i64 %stamp, %floor
  %span = sub i64 %began, %floor
  %earlier = icmp ult i64 %age, %span
  ret i1 %earlier
}

define internal void @require_order(
    ptr %launch, ptr %cell, i64 %slot, i64 %now, i64 %floor, i64 %began, i64 %element) alwaysinline {
entry:
  %stamp.at = getelementptr i64, ptr %cell, i64 %slot
  %stamp = load i64, ptr %stamp.at
  %concurrent = call i1 @is_concurrent(i64 %stamp, i64 %now)
  %earlier = call i1 @is_of_earlier_block(i64 %stamp, i64 %floor, i64 %began)
  %flying = call i1 @is_in_flight(i64 %stamp, i64 %floor)
  %unordered = or i1 %concurrent, %earlier
  %races = or i1 %unordered, %flying
  br i1 %races, label %race, label %done
race:
  %site = and i64 %now, u0xFFFF
  call void @fault(ptr %launch, i64 1, i64 %site, i64 %element, i64 %stamp)
  unreachable
done:
  ret void
}

; The first of a pair stays if the running thread is unordered with it. Then the second is set.
define internal void @remember(ptr %cell, i64 %slot, i64 %now, i64 %floor, i64 %began) alwaysinline {
  %pair = getelementptr i64, ptr %cell, i64 %slot
  %first = load i64, ptr %pair
  %concurrent = call i1 @is_concurrent(i64 %first, i64 %now)
  %earlier = call i1 @is_of_earlier_block(i64 %first, i64 %floor, i64 %began)
  %flying = call i1 @is_in_flight(i64 %first, i64 %floor)
  %unordered = or i1 %concurrent, %earlier
  %stays = or i1 %unordered, %flying
  %which = zext i1 %stays to i64
  %place = getelementptr i64, ptr %pair, i64 %which
  store i64 %now, ptr %place
  ret void
}

; An access is 0 (read), 1 (write), 2 (update) or 3 (exchange), and constant once this is inlined.
define internal void @visit(ptr %launch, ptr %cell, i64 %access, i1 %atomics, i1 %blank, i64 %now,
    i64 %floor, i64 %began, i64 %element) alwaysinline {
entry:
  call void @require_order(ptr %launch, ptr %cell, i64 0, i64 %now, i64 %floor, i64 %began, i64 %element)
  %reads = icmp eq i64 %access, 0
  br i1 %reads, label %after.reads, label %against.reads
against.reads:
  call void @require_order(ptr %launch, ptr %cell, i64 1, i64 %now, i64 %floor, i64 %began, i64 %element)
  call void @require_order(ptr %launch, ptr %cell, i64 2, i64 %now, i64 %floor, i64 %began, i64 %element)
  br label %after.reads
after.reads:
  %plain = icmp ult i64 %access, 2
  %mixed = and i1 %plain, %atomics
  br i1 %mixed, label %against.atomics, label %record
against.atomics:
  call void @require_order(ptr %launch, ptr %cell, i64 3, i64 %now, i64 %floor, i64 %began, i64 %element)
  call void @require_order(ptr %launch, ptr %cell, i64 4, i64 %now, i64 %floor, i64 %began, i64 %element)
  br label %record
record:
  switch i64 %access, label %use [ i64 1, label %write  i64 3, label %exchange ]
write:
  store i64 %now, ptr %cell
  ret void
exchange:
  call void @remember(ptr %cell, i64 3, i64 %now, i64 %floor, i64 %began)
  ret void
use:
  %written = load i64, ptr %cell
  %stale = icmp slt i64 %written, %floor
  %doubtful = and i1 %stale, %blank
  %slot = select i1 %reads, i64 1, i64 3
  br i1 %doubtful, label %exchanged, label %used
exchanged:
  %other = select i1 %atomics, i64 3, i64 0
  %other.at = getelementptr i64, ptr %cell, i64 %other
  %updated = load i64, ptr %other.at
  %never = icmp slt i64 %updated, %floor
  br i1 %never, label %unwritten, label %used
unwritten:
  call void @remember(ptr %cell, i64 %slot, i64 %now, i64 %floor, i64 %began)
  %site = and i64 %now, u0xFFFF
  call void @fault(ptr %launch, i64 2, i64 %site, i64 %element, i64 0)
  unreachable
used:
  call void @remember(ptr %cell, i64 %slot, i64 %now, i64 %floor, i64 %began)
  ret void
}

; ---- Accesses ----------------------------------------------------------------------------------
;
; A shape is lanes << 32 | log2 of alignment << 24 | log2 of the element's size << 16 | site.

define internal i64 @element_shift(i64 %shape) alwaysinline {
  %upper = lshr i64 %shape, 16
  %shift = and i64 %upper, 63
  ret i64 %shift
}

define internal i64 @address_of(ptr %memref, i64 %index, i64 %shape) alwaysinline {
  %shift = call i64 @element_shift(i64 %shape)
  %offset = shl i64 %index, %shift
  %base = ptrtoint ptr %memref to i64
  %address = add i64 %base, %offset
  ret i64 %address
}

define internal i1 @is_inside(i64 %reach, i64 %index, i64 %shape) alwaysinline {
  %lanes = lshr i64 %shape, 32
  %room = call i64 @llvm.usub.sat.i64(i64 %reach, i64 %index)
  %inside = icmp uge i64 %room, %lanes
  ret i1 %inside
}

define void @plait_refuse(ptr %launch, ptr %memref, i64 %reach, i64 %index, i64 %shape)
    cold noinline noreturn {
  %inside = call i1 @is_inside(i64 %reach, i64 %index, i64 %shape)
  %address = call i64 @address_of(ptr %memref, i64 %index, i64 %shape)
  %fault = select i1 %inside, i64 4, i64 3
  %detail = select i1 %inside, i64 %address, i64 %reach
  %site = and i64 %shape, u0xFFFF
  call void @fault(ptr %launch, i64 %fault, i64 %site, i64 %index, i64 %detail)
  unreachable
}

; While accesses are counted, each leaves its stamp, its address and its trips in the trace.
define internal void @record(ptr %launch, i64 %address, i64 %shape) alwaysinline {
entry:
  %next.at = getelementptr %launch, ptr %launch, i32 0, i32 17
  %next = load ptr, ptr %next.at
  %off = icmp eq ptr %next, null
  br i1 %off, label %done, label %on
on:
  %end.at = getelementptr %launch, ptr %launch, i32 0, i32 18
  %end = load ptr, ptr %end.at
  %full = icmp eq ptr %next, %end
  br i1 %full, label %enough, label %append
enough:
  call void @fault(ptr %launch, i64 9, i64 0, i64 0, i64 0)
  unreachable
append:
  %thread.now = load i64, ptr %launch
  %site = and i64 %shape, u0xFFFF
  %now = or i64 %thread.now, %site
  %address.at = getelementptr i64, ptr %next, i64 1
  %when.at = getelementptr i64, ptr %next, i64 2
  %following = getelementptr i64, ptr %next, i64 3
  %trips.at = getelementptr %launch, ptr %launch, i32 0, i32 19
  %trips = load i64, ptr %trips.at
  store i64 %trips, ptr %when.at
  store i64 %now, ptr %next
  store i64 %address, ptr %address.at
  store ptr %following, ptr %next.at
  br label %done
done:
  ret void
}

define internal void @check(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index,
    i64 %shape, i64 %access) alwaysinline {
entry:
  %inside = call i1 @is_inside(i64 %reach, i64 %index, i64 %shape)
  %address = call i64 @address_of(ptr %memref, i64 %index, i64 %shape)
  %upper = lshr i64 %shape, 24
  %claimed = and i64 %upper, 63
  %zeros = call i64 @llvm.cttz.i64(i64 %address, i1 false)
  %aligned = icmp uge i64 %zeros, %claimed
  %allowed = and i1 %inside, %aligned
  br i1 %allowed, label %placed, label %refuse
refuse:
  call void @plait_refuse(ptr %launch, ptr %memref, i64 %reach, i64 %index, i64 %shape)
  unreachable
placed:
  call void @record(ptr %launch, i64 %address, i64 %shape)
  %untracked = icmp eq ptr %region, null
  br i1 %untracked, label %done, label %track
track:
  %fields = load %region, ptr %region
  %start = extractvalue %region %fields, 0
  %cells = extractvalue %region %fields, 1
  %granule = extractvalue %region %fields, 2
  %cell.size = extractvalue %region %fields, 3
  %floor = extractvalue %region %fields, 4
  %blank.word = extractvalue %region %fields, 5
  %atomics = icmp ugt i64 %cell.size, 24
  %blank = icmp ne i64 %blank.word, 0
  %began.at = getelementptr %launch, ptr %launch, i32 0, i32 2
  %began = load i64, ptr %began.at
  %thread.now = load i64, ptr %launch
  %site = and i64 %shape, u0xFFFF
  %now = or i64 %thread.now, %site
  %offset = sub i64 %address, %start
  %first = lshr i64 %offset, %granule
  %first.offset = mul i64 %first, %cell.size
  %first.cell = getelementptr i8, ptr %cells, i64 %first.offset
  %shift = call i64 @element_shift(i64 %shape)
  %split = sub i64 %shift, %granule
  %lanes = lshr i64 %shape, 32
  %count = shl i64 %lanes, %split
  br label %granules
granules:
  %n = phi i64 [ 0, %track ], [ %following, %granules ]
  %cell = phi ptr [ %first.cell, %track ], [ %next.cell, %granules ]
  %lane = lshr i64 %n, %split
  %element = add i64 %index, %lane
  call void @visit(ptr %launch, ptr %cell, i64 %access, i1 %atomics, i1 %blank, i64 %now,
      i64 %floor, i64 %began, i64 %element)
  %next.cell = getelementptr i8, ptr %cell, i64 %cell.size
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %granules, label %done
done:
  ret void
}

define internal void @check_lanes(ptr %launch, ptr %region, ptr %memref, i64 %reach, ptr %indices,
    ptr %mask, i64 %shape, i64 %access) alwaysinline {
entry:
  %lanes = lshr i64 %shape, 32
  %lower = and i64 %shape, u0xFFFFFFFF
  %single = or i64 %lower, u0x100000000
  br label %lane
lane:
  %n = phi i64 [ 0, %entry ], [ %following, %next ]
  %flag.at = getelementptr i8, ptr %mask, i64 %n
  %flag = load i8, ptr %flag.at
  %on = icmp ne i8 %flag, 0
  br i1 %on, label %touch, label %next
touch:
  %index.at = getelementptr i64, ptr %indices, i64 %n
  %index = load i64, ptr %index.at
  call void @check(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %single, i64 %access)
  br label %next
next:
  %following = add i64 %n, 1
  %more = icmp ult i64 %following, %lanes
  br i1 %more, label %lane, label %done
done:
  ret void
}

define void @plait_read(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape) {
  call void @check(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape, i64 0)
  ret void
}

define void @plait_write(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape) {
  call void @check(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape, i64 1)
  ret void
}

define void @plait_update(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape) {
  call void @check(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape, i64 2)
  ret void
}

define void @plait_exchange(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape) {
  call void @check(ptr %launch, ptr %region, ptr %memref, i64 %reach, i64 %index, i64 %shape, i64 3)
  ret void
}

define void @plait_read_lanes(
    ptr %launch, ptr %region, ptr %memref, i64 %reach, ptr %indices, ptr %mask, i64 %shape) {
  call void @check_lanes(
      ptr %launch, ptr %region, ptr %memref, i64 %reach, ptr %indices, ptr %mask, i64 %shape, i64 0)
  ret void
}

define void @plait_write_lanes(
    ptr %launch, ptr %region, ptr %memref, i64 %reach, ptr %indices, ptr %mask, i64 %shape) {
  call void @check_lanes(
      ptr %launch, ptr %region, ptr %memref, i64 %reach, ptr %indices, ptr %mask, i64 %shape, i64 1)
  ret void
}
