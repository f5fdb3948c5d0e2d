placelab_pytest(report .)
