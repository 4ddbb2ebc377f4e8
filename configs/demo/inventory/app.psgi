use v5.36;
use utf8;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../kits/perl/lib';

use GraphQL::Subgraph qw(read_sdl);
use List::Util        qw(sum0);

my %STOCK = (
    'Lisbon' => { 1 => 12, 2 => 40 },
    'Malmö'  => { 1 => 3,  3 => 7 },
);

# A representation holds the key, and `weight` whenever a field that @requires it is selected.
sub product ($representation) {
    my ($upc, $weight) = @{$representation}{qw(upc weight)};
    return {
        upc          => $upc,
        inStock      => sum0(map { $_->{$upc} // 0 } values %STOCK),
        shippingCost => sub ($args, @) { return int($weight * ($args->{express} ? 0.8 : 0.3)) },
    };
}

sub warehouse ($city) {
    return { city => $city, products => [ map { product({ upc => $_ }) } sort keys %{ $STOCK{$city} } ] };
}

GraphQL::Subgraph->new(
    sdl      => read_sdl(dirname(__FILE__) . '/schema.graphql'),
    root     => { warehouses => sub { return [ map { warehouse($_) } sort keys %STOCK ] } },
    entities => { Product    => sub ($representations, @) { return [ map { product($_) } @{$representations} ] } },
)->to_app;
