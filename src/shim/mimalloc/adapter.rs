//! The functions of adapter.c, which describes each. A page or heap is passed as its address.

unsafe extern "C" {
    pub fn mishim_mi_start();
    pub fn mishim_mi_begin_bare_thread();
    pub fn mishim_mi_open_area(area: usize, length_before: usize) -> usize;
    pub fn mishim_mi_create_ownerless_heap() -> usize;
    pub fn mishim_mi_allocate(heap: usize, size: usize) -> *mut u8;
    pub fn mishim_mi_add_page(heap: usize, class: usize);
    pub fn mishim_mi_set_adoption(heap: usize, adopts: bool);
    pub fn mishim_mi_complete_batches(heap: usize);
    pub fn mishim_mi_shed(heap: usize, kept_of_each_size: usize, most: usize) -> usize;
    pub fn mishim_mi_free_unbatched(page: usize, block: *mut u8);
    pub fn mishim_mi_free_empty_pages(heap: usize);
    pub fn mishim_mi_free_unused_records() -> bool;
    pub fn mishim_mi_claim_listed(page: usize, start: usize) -> bool;
    pub fn mishim_mi_unclaim(page: usize);
    pub fn mishim_mi_collect(page: usize);
    pub fn mishim_mi_list_again(page: usize, start: usize);
}
