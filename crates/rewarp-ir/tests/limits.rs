//! The manual states each limit.

#[test]
fn the_page_is_current() {
    let page = include_str!("../../../docs/limits.md").replace(',', "");
    for limit in rewarp_ir::limits::ALL {
        let row = format!("| {} | {} |", limit.most, limit.what.replace(',', ""));
        assert!(page.contains(&row), "docs/limits.md lacks {row}");
    }
}
